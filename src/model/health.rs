//! What is known of a model from its calls so far, and so how long it is worth waiting for.
//!
//! ```text
//! Untroubled --a failure that may pass--> Troubled --out of patience--> Dead
//!     ^------------an answer-----------------'
//! ```
//!
//! A fatal failure leads to `Dead` from anywhere, and nothing leads back. The caller brings the
//! time, so nothing here waits or reads a clock.

use std::time::Duration;

use super::backend::Fault;

/// A provider that has never answered is more likely set up wrong than down for a moment.
const FIRST_CONTACT_WAIT: Duration = Duration::from_secs(12);
const FIRST_CONNECT_WAIT: Duration = Duration::from_secs(4);
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);
/// A wait shorter than this is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(5);
const REJECTIONS_BEFORE_PROBE: u32 = 3;

pub struct Health {
    state: State,
    outage_wait: Duration,
    answers: u64,
    /// Since the last answer.
    rejections: u32,
    waste: Option<Waste>,
}

enum State {
    Untroubled,
    Troubled { since: Duration, is_announced: bool },
    Dead { cause: String },
}

/// The attempts that were charged for nothing since the last answer.
pub struct Waste {
    pub attempts: u32,
    pub last_cause: String,
}

/// What to do about a failure that may pass.
#[derive(Debug, PartialEq)]
pub enum Patience {
    Wait,
    WaitAndSaySo,
    GiveUp { waited: Duration },
}

impl Health {
    pub fn new(outage_wait: Duration) -> Self {
        Self {
            state: State::Untroubled,
            outage_wait,
            answers: 0,
            rejections: 0,
            waste: None,
        }
    }

    pub fn answers(&self) -> u64 {
        self.answers
    }

    pub fn waste(&self) -> Option<&Waste> {
        self.waste.as_ref()
    }

    pub fn cause_of_death(&self) -> Option<&str> {
        match &self.state {
            State::Dead { cause } => Some(cause),
            _ => None,
        }
    }

    /// A few rejections in a row may be these requests' fault, or the account's.
    pub fn may_reject_everything(&self) -> bool {
        self.rejections >= REJECTIONS_BEFORE_PROBE
    }

    pub fn note_answer(&mut self) {
        self.answers += 1;
        self.rejections = 0;
        self.waste = None;
        if let State::Troubled { .. } = self.state {
            self.state = State::Untroubled;
        }
    }

    pub fn note_rejection(&mut self) {
        self.rejections += 1;
    }

    pub fn note_waste(&mut self, cause: &str) {
        let earlier = self.waste().map_or(0, |waste| waste.attempts);
        self.waste = Some(Waste {
            attempts: earlier + 1,
            last_cause: cause.to_owned(),
        });
    }

    pub fn note_trouble(&mut self, fault: Fault, now: Duration) -> Patience {
        let patience = self.patience_with(fault);
        if let State::Untroubled = self.state {
            self.state = State::Troubled {
                since: now,
                is_announced: false,
            };
        }
        let State::Troubled {
            since,
            is_announced,
        } = &mut self.state
        else {
            return Patience::GiveUp {
                waited: Duration::ZERO,
            };
        };
        let waited = now - *since;
        let wait_by_next_try = waited + fault.asked_pause();
        if wait_by_next_try >= patience {
            return Patience::GiveUp { waited };
        }
        if *is_announced || wait_by_next_try <= QUIET_WAIT {
            return Patience::Wait;
        }
        *is_announced = true;
        Patience::WaitAndSaySo
    }

    /// Returns the cause that counts, which is the first.
    pub fn die(&mut self, cause: String) -> String {
        let cause = self.cause_of_death().map_or(cause, str::to_owned);
        self.state = State::Dead {
            cause: cause.clone(),
        };
        cause
    }

    fn patience_with(&self, fault: Fault) -> Duration {
        match fault {
            Fault::RateLimited(Some(_)) => self.outage_wait.max(MAX_RETRY_AFTER),
            Fault::RateLimited(None) | Fault::Unavailable(Some(_)) => self.outage_wait,
            _ if self.answers > 0 => self.outage_wait,
            Fault::Stalled => Duration::ZERO,
            Fault::Unreachable => FIRST_CONNECT_WAIT.min(self.outage_wait),
            _ => FIRST_CONTACT_WAIT.min(self.outage_wait),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn unreachable_at(health: &mut Health, second: u64) -> Patience {
        health.note_trouble(Fault::Unreachable, seconds(second))
    }

    #[test]
    fn a_provider_that_never_answered_is_given_up_soon() {
        let mut health = Health::new(seconds(90));
        assert_eq!(unreachable_at(&mut health, 100), Patience::Wait);
        let waited = seconds(4);
        assert_eq!(
            unreachable_at(&mut health, 104),
            Patience::GiveUp { waited }
        );
    }

    #[test]
    fn an_outage_is_announced_once_and_an_answer_starts_the_count_again() {
        let mut health = Health::new(seconds(90));
        health.note_answer();
        assert_eq!(unreachable_at(&mut health, 0), Patience::Wait);
        assert_eq!(unreachable_at(&mut health, 6), Patience::WaitAndSaySo);
        assert_eq!(unreachable_at(&mut health, 89), Patience::Wait);
        health.note_answer();
        assert_eq!(unreachable_at(&mut health, 100), Patience::Wait);
        let waited = seconds(90);
        assert_eq!(
            unreachable_at(&mut health, 190),
            Patience::GiveUp { waited }
        );
    }

    #[test]
    fn a_rate_limit_that_names_its_end_is_waited_out_but_not_for_hours() {
        let mut health = Health::new(seconds(90));
        let limit = Fault::RateLimited(Some(seconds(600)));
        assert_eq!(
            health.note_trouble(limit, seconds(0)),
            Patience::WaitAndSaySo
        );
        let waited = seconds(600);
        assert_eq!(
            health.note_trouble(limit, waited),
            Patience::GiveUp { waited }
        );
    }

    #[test]
    fn a_late_answer_revives_nothing_and_the_first_cause_stays() {
        let mut health = Health::new(seconds(90));
        health.die("a bad key".into());
        health.note_answer();
        assert_eq!(health.die("something else".into()), "a bad key");
    }
}
