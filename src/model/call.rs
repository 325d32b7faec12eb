//! One call to a model: paid for once, retried while that can help, and given up when it cannot.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard};

use super::backend::{Backend, FailedAttempt, Fault};
use super::budget::{Account, Hold};
use super::halt::{Halt, Limit};
use super::health::{Health, MAX_RETRY_AFTER, Patience};
use super::json_reply::{JsonReply, strict_schema};
use super::reply::{Answer, Reply};
use super::request::{Request, Role, Sampling};
use super::secrets::hide_in_reply;
use super::throttle::{Slot, Throttle};
use crate::hash;
use crate::process::clock;
use crate::text;

/// After this many failures of one request, find out whether it or the provider is at fault.
const FAILURES_BEFORE_PROBE: u32 = 4;
const PROBE_WAIT: Duration = Duration::from_secs(60);
/// About 1,024 tokens, below which no provider caches.
const SHORTEST_CACHED_PREFIX: usize = 4096;
/// A cost above both of these is taken for a fault in the reply. Once booked, it would use up the
/// ceilings of all later commands.
const MAX_BELIEVABLE_USD: f64 = 20.0;
const MAX_BELIEVABLE_RESERVATIONS: f64 = 100.0;

pub struct Model {
    /// As it is stored and shown, which is without any key.
    pub name: String,
    pub sampling: Sampling,
    role: Role,
    backend: Rc<dyn Backend>,
    throttle: Rc<Throttle>,
    health: RefCell<Health>,
    /// Held while a tiny request finds out whether the provider answers at all.
    probing: Mutex<()>,
    /// Held by a call that must go alone.
    alone: Mutex<()>,
    warm_prefixes: RefCell<HashSet<u64>>,
    dearest_reservation: Cell<f64>,
}

/// One request on its way through its attempts.
struct Call<'a> {
    account: &'a Account,
    label: Option<&'a str>,
    request: &'a Request,
    paid_usd: f64,
}

type Attempt = Result<Reply, FailedAttempt>;

impl Model {
    pub(super) fn new(
        name: String,
        role: Role,
        sampling: Sampling,
        backend: Rc<dyn Backend>,
        throttle: Rc<Throttle>,
        outage_wait: Duration,
    ) -> Self {
        Self {
            name,
            sampling,
            role,
            backend,
            throttle,
            health: RefCell::new(Health::new(outage_wait)),
            probing: Mutex::default(),
            alone: Mutex::default(),
            warm_prefixes: RefCell::default(),
            dearest_reservation: Cell::default(),
        }
    }

    pub fn concurrency(&self) -> usize {
        self.throttle.most
    }

    pub fn runs_tasks(&self) -> bool {
        self.backend.runs_tasks()
    }

    pub fn lists_skills(&self) -> bool {
        self.backend.lists_skills()
    }

    /// The temperature that answers are really sampled at. `None` if it is left to the provider:
    /// none was set, the model takes none, or its server has refused it.
    pub fn applied_temperature(&self) -> Option<f64> {
        self.backend.temperature()
    }

    /// Whether asking again gives the same answer. A server's first reply can make this false.
    pub fn is_deterministic(&self) -> bool {
        self.applied_temperature() == Some(0.0)
    }

    pub fn worst_usd(&self, request: &Request) -> f64 {
        self.backend.worst_usd(request)
    }

    /// The room that a call like those so far needs in the budget.
    pub fn headroom_usd(&self) -> f64 {
        let least = self.worst_usd(&Request::default());
        if least > 0.0 {
            self.dearest_reservation.get().max(least)
        } else {
            0.0
        }
    }

    /// With a `label`, the reply is stored with its charge, and asking under that label again
    /// costs nothing.
    pub async fn ask(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
    ) -> Result<Answer, Halt> {
        let worst_usd = self.worst_usd(request);
        self.dearest_reservation
            .update(|dearest| dearest.max(worst_usd));
        if let Some(label) = label
            && let Some(reply) = account.budget.store.reply(account.job, label)?
        {
            return Ok(Ok(reply));
        }
        let asking = self.ask_with_retries(Call {
            account,
            label,
            request,
            paid_usd: 0.0,
        });
        match account.budget.time_left() {
            Some(left) => clock::timeout(left, asking)
                .await
                .unwrap_or(Err(Halt::Limit(Limit::Time))),
            None => asking.await,
        }
    }

    /// As [`Self::ask`], with the schema of `T`. A request whose fields are known only at run time
    /// brings a schema of its own, which is kept.
    pub async fn ask_json<T: DeserializeOwned + JsonSchema>(
        &self,
        account: &Account,
        label: Option<&str>,
        mut request: Request,
    ) -> Result<Answer<JsonReply<T>>, Halt> {
        request.schema.get_or_insert_with(strict_schema::<T>);
        let answer = self.ask(account, label, &request).await?;
        Ok(answer.map(JsonReply::new))
    }

    async fn ask_with_retries(&self, mut call: Call<'_>) -> Result<Answer, Halt> {
        let account = call.account;
        let mut waits = 0;
        let mut failures = 0;
        // Set once this request has failed while another was answered.
        let mut is_suspect = false;
        loop {
            let failure = match self.attempt_in_turn(&mut call).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failure) => failure,
            };
            match failure.fault {
                Fault::Adjusted => continue,
                Fault::Fatal | Fault::UsedUp(_) => return Err(self.die(&failure.message)),
                Fault::MaybeFatal => {
                    let _only_probe = self.probing.lock().await;
                    self.die_if_a_probe_is_refused(account).await?;
                    return Ok(Err(failure.message));
                }
                Fault::Rejected => {
                    self.die_if_all_are_rejected(account).await?;
                    return Ok(Err(failure.message));
                }
                Fault::RateLimited(_) | Fault::Unreachable => {}
                Fault::Unavailable(_) => failures += 1,
                // A stall is slow and is charged in full, so it gets fewer chances.
                Fault::Stalled => failures += FAILURES_BEFORE_PROBE,
            }
            let fails_alone =
                failures >= FAILURES_BEFORE_PROBE && self.answers_others(account).await?;
            if fails_alone && is_suspect {
                return Ok(Err(failure.message));
            }
            is_suspect = fails_alone;
            if !fails_alone {
                self.die_if_out_of_patience(&failure)?;
            }
            self.pause(wait_before_retry(failure.fault, waits)).await;
            waits += 1;
        }
    }

    async fn pause(&self, wait: Duration) {
        tracing::debug!("trying {} again in {wait:.1?}", self.name);
        tokio::time::sleep(wait).await;
    }

    fn die_if_out_of_patience(&self, failure: &FailedAttempt) -> Result<(), Halt> {
        let FailedAttempt { fault, message, .. } = failure;
        let patience = self.health.borrow_mut().note_trouble(*fault, clock::now());
        match patience {
            Patience::Wait => Ok(()),
            Patience::WaitAndSaySo => {
                tracing::warn!("waiting for {}: {message}", self.name);
                Ok(())
            }
            Patience::GiveUp { waited } => {
                let mut effort = format!("tried for {} s", waited.as_secs());
                let pause = fault.asked_pause();
                if !pause.is_zero() {
                    effort += &format!(", and it asks for {} s more", pause.as_secs());
                }
                Err(self.die(&format!("{message} ({effort})")))
            }
        }
    }

    /// Whether some other request is answered now, if need be a tiny one.
    async fn answers_others(&self, account: &Account) -> Result<bool, Halt> {
        let answers_before = self.health.borrow().answers();
        match self.probing.try_lock() {
            Ok(_only_probe) => drop(self.probe(account).await?),
            // The probe that is under way serves this call too.
            Err(_) => drop(self.probing.lock().await),
        }
        Ok(self.health.borrow().answers() > answers_before)
    }

    async fn die_if_all_are_rejected(&self, account: &Account) -> Result<(), Halt> {
        self.health.borrow_mut().note_rejection();
        let _only_probe = self.probing.lock().await;
        if !self.health.borrow().may_reject_everything() {
            return Ok(());
        }
        self.die_if_a_probe_is_refused(account).await
    }

    async fn die_if_a_probe_is_refused(&self, account: &Account) -> Result<(), Halt> {
        let Err(failure) = self.probe(account).await? else {
            return Ok(());
        };
        match failure.fault {
            Fault::Rejected | Fault::Fatal | Fault::MaybeFatal => Err(self.die(&failure.message)),
            _ => Ok(()),
        }
    }

    async fn probe(&self, account: &Account) -> Result<Attempt, Halt> {
        tracing::debug!(
            "sending {} a tiny request, to see if it answers any",
            self.name
        );
        let request = Request {
            prompt: "Reply with the word OK.".into(),
            most_wait: Some(PROBE_WAIT),
            ..Request::default()
        };
        let mut call = Call {
            account,
            label: None,
            request: &request,
            paid_usd: 0.0,
        };
        loop {
            match self.attempt_in_turn(&mut call).await? {
                Err(failure) if failure.fault == Fault::Adjusted => {}
                attempt => return Ok(attempt),
            }
        }
    }

    async fn attempt_in_turn(&self, call: &mut Call<'_>) -> Result<Attempt, Halt> {
        let prefix = self.cached_prefix(call.request);
        let _turn = self.wait_for_turn(prefix).await?;
        let attempt = self.attempt(call).await;
        self.warm_prefixes.borrow_mut().extend(prefix);
        attempt
    }

    /// The hash of the request's prefix, if the provider will cache it.
    fn cached_prefix(&self, request: &Request) -> Option<u64> {
        let is_long = request.system.len() >= SHORTEST_CACHED_PREFIX;
        (is_long && self.backend.rewards_warming()).then(|| hash::number([&*request.system]))
    }

    /// A call goes alone where a crowd would multiply a loss: until a first answer has shown that
    /// the cap and the price hold, while failures are being charged, and until a long prefix is
    /// cached.
    fn must_go_alone(&self, prefix: Option<u64>) -> bool {
        let health = self.health.borrow();
        let is_unproven = health.answers() == 0 && self.backend.may_cost_more();
        let is_cold = prefix.is_some_and(|prefix| !self.warm_prefixes.borrow().contains(&prefix));
        is_unproven || health.waste().is_some() || is_cold
    }

    /// Returns a guard that holds the other calls back, if this one must go alone.
    async fn wait_for_turn(&self, prefix: Option<u64>) -> Result<Option<MutexGuard<'_, ()>>, Halt> {
        if !self.must_go_alone(prefix) {
            return Ok(None);
        }
        let turn = self.alone.lock().await;
        self.check_alive()?;
        // The call before this one may have cleared the way for all.
        if !self.must_go_alone(prefix) {
            return Ok(None);
        }
        let wasted = self.health.borrow().waste().map_or(0, |it| it.attempts);
        if wasted > 1 {
            self.pause(backoff(wasted)).await;
        }
        Ok(Some(turn))
    }

    /// Reserves, sends and settles.
    async fn attempt(&self, call: &mut Call<'_>) -> Result<Attempt, Halt> {
        let slot = self.throttle.enter().await;
        let hold = self.reserve(call).await?;
        let reserved = hold.usd();
        let mut attempt = self.backend.send(call.request).await;

        let usage = attempt.as_ref().ok().and_then(|reply| reply.usage);
        let stated_usd = match &attempt {
            Ok(_) => usage.and_then(|usage| self.backend.usd(&usage)),
            Err(failure) => failure.usd,
        };
        let stated_usd = stated_usd.unwrap_or(reserved);
        let usd = if is_absurd(stated_usd, reserved) {
            reserved
        } else {
            stated_usd
        };
        call.paid_usd += usd;

        match &mut attempt {
            Ok(reply) => {
                reply.usd = call.paid_usd;
                reply
                    .transcript
                    .frame(call.request.user_message(), &reply.text);
                hide_in_reply(reply);
                self.health.borrow_mut().note_answer();
                slot.answered();
            }
            Err(failure) => {
                failure.message = text::one_line(&failure.message, 600);
                self.note_failure(failure, usd, &slot);
            }
        }
        let store = &call.account.budget.store;
        store.atomically(|| {
            hold.settle(usd, usage.unwrap_or_default())?;
            if let Some(label) = call.label
                && let Ok(reply) = &attempt
            {
                store.save_reply(call.account.job, label, reply)?;
            }
            Ok(())
        })?;
        self.die_if_the_budget_cannot_hold(stated_usd, reserved)?;
        Ok(attempt)
    }

    async fn reserve<'a>(&self, call: &Call<'a>) -> Result<Hold<'a>, Halt> {
        self.check_alive()?;
        let worst_usd = self.worst_usd(call.request);
        let hold = call.account.reserve(self.role, worst_usd).await;
        if let Err(Halt::Limit(limit)) = &hold
            && let Some(waste) = self.health.borrow().waste()
        {
            // The money went on failures, so this is the provider's end and not the budget's.
            let cause = &waste.last_cause;
            return Err(Halt::Dead(format!(
                "{} keeps failing ({cause}), and {limit}",
                self.name
            )));
        }
        let hold = hold?;
        // The model may have died while this call waited for room.
        if let Err(dead) = self.check_alive() {
            hold.settle(0.0, Default::default())?;
            return Err(dead);
        }
        Ok(hold)
    }

    fn die_if_the_budget_cannot_hold(&self, stated_usd: f64, reserved: f64) -> Result<(), Halt> {
        if is_absurd(stated_usd, reserved) {
            return Err(self.die(&format!(
                "a reply puts its own cost at {}, which is not believed, so its reservation of {} \
                 was booked. Check your bill; if it is true, set the model's price or \
                 `allowance_usd`",
                text::usd(stated_usd),
                text::usd(reserved)
            )));
        }
        // An agent's overshoot is part of its stated terms. A server's means that no reservation
        // can be relied on.
        if stated_usd > reserved * 1.001 + 1e-9 && !self.runs_tasks() {
            return Err(self.die(&format!(
                "a call cost {}, more than its worst case of {}, so the budget cannot be held. Set \
                 its price, and if the server ignores the output cap, set the provider's \
                 `token_field`",
                text::usd(stated_usd),
                text::usd(reserved)
            )));
        }
        Ok(())
    }

    fn note_failure(&self, failure: &FailedAttempt, usd: f64, slot: &Slot) {
        let FailedAttempt { fault, message, .. } = failure;
        tracing::debug!(
            "an attempt of {} failed ({fault:?}), and cost {}: {message}",
            self.name,
            text::usd(usd)
        );
        if usd > 0.0 && *fault != Fault::Rejected {
            self.health.borrow_mut().note_waste(message);
        }
        if let Fault::RateLimited(pause) = *fault {
            slot.refused(pause.filter(|&pause| pause < MAX_RETRY_AFTER));
        }
    }

    fn check_alive(&self) -> Result<(), Halt> {
        match self.health.borrow().cause_of_death() {
            Some(cause) => Err(Halt::Dead(cause.to_owned())),
            None => Ok(()),
        }
    }

    fn die(&self, cause: &str) -> Halt {
        let role = self.role.name();
        let cause = format!("cannot use {} as the {role}: {cause}", self.name);
        Halt::Dead(self.health.borrow_mut().die(cause))
    }
}

fn is_absurd(stated_usd: f64, reserved: f64) -> bool {
    stated_usd > MAX_BELIEVABLE_USD.max(MAX_BELIEVABLE_RESERVATIONS * reserved)
}

fn wait_before_retry(fault: Fault, waits: u32) -> Duration {
    let asked = fault.asked_pause();
    if asked.is_zero() {
        backoff(waits)
    } else {
        // Only enough is added that the waiting calls do not all return at once.
        asked + backoff(waits) / 8
    }
}

fn backoff(waits: u32) -> Duration {
    Duration::from_millis(200 << waits.min(5)).mul_f64(rand::random_range(0.5..1.0))
}
