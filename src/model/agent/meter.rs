//! What each call of a program is charged, and what the next must reserve.

use std::cell::Cell;
use std::rc::Rc;

use crate::model::backend::FailedAttempt;
use crate::model::price::Price;
use crate::model::reply::{Reply, Usage};

/// What a call's own output shows of how it was paid for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Billing {
    /// A flat subscription covered it.
    Flat,
    Metered,
    Unknown,
}

pub struct Meter {
    price: Option<Price>,
    allowance_usd: f64,
    /// Whether calls are expected to cost nothing. Roles that share a login share this.
    login_is_free: Rc<Cell<bool>>,
    /// The most that one call has been charged.
    dearest_usd: Cell<f64>,
}

impl Meter {
    pub fn new(price: Option<Price>, allowance_usd: f64, login_is_free: Rc<Cell<bool>>) -> Self {
        Self {
            price,
            allowance_usd,
            login_is_free,
            dearest_usd: Cell::new(0.0),
        }
    }

    /// What a call that starts now may spend. `None` if it is expected to cost nothing.
    pub fn allowance_usd(&self) -> Option<f64> {
        // One model of a login can be metered while another is not.
        let is_free = self.login_is_free.get() && self.dearest_usd.get() == 0.0;
        (!is_free).then_some(self.allowance_usd)
    }

    pub fn worst_usd(&self) -> f64 {
        let allowance = self.allowance_usd();
        allowance.map_or(0.0, |usd| usd.max(self.dearest_usd.get()))
    }

    /// Writes the charge into the attempt, where no other call can change it.
    pub fn charge(
        &self,
        attempt: &mut Result<Reply, FailedAttempt>,
        billing: Billing,
        was_expected_free: bool,
    ) {
        let stated_usd = match attempt {
            Ok(reply) => reply.usage.and_then(|usage| self.price_of(&usage)),
            Err(failure) => failure.usd,
        };
        let usd = match billing {
            Billing::Flat => Some(0.0),
            // Nothing was reserved, which is what a call of unknown cost is otherwise charged.
            Billing::Metered if was_expected_free => stated_usd.or(Some(self.allowance_usd)),
            Billing::Unknown if was_expected_free => stated_usd.or(Some(0.0)),
            Billing::Metered | Billing::Unknown => stated_usd,
        };
        match attempt {
            Ok(reply) => reply.usage.get_or_insert_default().reported_usd = usd,
            Err(failure) => failure.usd = usd,
        }
        self.dearest_usd
            .update(|dearest| dearest.max(usd.unwrap_or(0.0)));
        match billing {
            Billing::Metered => self.login_is_free.set(false),
            // A call that set out as free is older than any news that the login no longer is.
            Billing::Flat if !was_expected_free => self.login_is_free.set(true),
            Billing::Flat | Billing::Unknown => {}
        }
    }

    fn price_of(&self, usage: &Usage) -> Option<f64> {
        match &self.price {
            Some(price) => price.of(usage),
            None => usage.reported_usd,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::backend::Fault;

    /// What a call that reports 30 cents is charged.
    fn charge(meter: &Meter, billing: Billing, was_expected_free: bool) -> Option<f64> {
        let mut reply = Reply::default();
        reply.usage.get_or_insert_default().reported_usd = Some(0.3);
        let mut attempt = Ok(reply);
        meter.charge(&mut attempt, billing, was_expected_free);
        attempt.unwrap().usage.unwrap().reported_usd
    }

    #[test]
    fn calls_in_flight_keep_their_own_charges_and_a_late_free_one_lifts_no_reservation() {
        let login = Rc::new(Cell::new(true));
        let model = Meter::new(None, 0.5, login.clone());
        let judge = Meter::new(None, 0.5, login);
        assert_eq!(charge(&model, Billing::Metered, true), Some(0.3));
        assert_eq!(charge(&model, Billing::Flat, true), Some(0.0));
        assert_eq!([model.worst_usd(), judge.worst_usd()], [0.5, 0.5]);

        assert_eq!(charge(&judge, Billing::Flat, false), Some(0.0));
        assert_eq!([model.worst_usd(), judge.worst_usd()], [0.5, 0.0]);
    }

    #[test]
    fn a_time_out_on_overage_is_charged_the_allowance_that_it_did_not_reserve() {
        let meter = Meter::new(None, 0.5, Rc::new(Cell::new(true)));
        let mut attempt = Err(FailedAttempt::of_unknown_cost(Fault::Rejected, "late"));
        meter.charge(&mut attempt, Billing::Metered, true);
        assert_eq!(attempt.unwrap_err().usd, Some(0.5));
    }
}
