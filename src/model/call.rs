//! One call to a model: paid for once, retried while that can help, and given up when it cannot.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::budget::{Account, Limit};
use super::connect::Sampling;
use super::json_reply::{JsonReply, strict_schema};
use super::secrets::hide_in_reply;
use super::throttle::{Slot, Throttle};
use super::{Answer, Backend, Failure, Fault, Halt, Reply, Request, Role};
use crate::hash;
use crate::process::{self, clock};
use crate::text;

/// A provider that has never answered is more likely set up wrong than down for a moment.
const FIRST_CONTACT_WAIT: Duration = Duration::from_secs(12);
const FIRST_CONNECT_WAIT: Duration = Duration::from_secs(4);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(900);
/// After this many failures of one request, find out whether it or the provider is at fault.
const FAILURES_BEFORE_PROBE: u32 = 4;
const PROBE_WAIT: Duration = Duration::from_secs(60);
const REJECTIONS_BEFORE_PROBE: u32 = 3;
/// A wait shorter than this is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(5);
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
    pub(super) role: Role,
    pub(super) backend: Rc<dyn Backend>,
    pub(super) throttle: Rc<Throttle>,
    pub(super) outage_wait: Duration,
    pub(super) health: Health,
}

#[derive(Default)]
pub(super) struct Health {
    answers: Cell<u64>,
    rejections: Cell<u32>,
    troubled_since: Cell<Option<Duration>>,
    cause_of_death: RefCell<Option<String>>,
    probing: Mutex<()>,
    warm_prefixes: RefCell<HashSet<u64>>,
    /// Held by a call that must go alone.
    alone: Mutex<()>,
    wasted: RefCell<Waste>,
    has_told_of_wait: Cell<bool>,
    dearest_reservation: Cell<f64>,
}

/// The attempts that were charged for nothing since the last answer.
#[derive(Default)]
struct Waste {
    attempts: u32,
    last_cause: String,
}

impl Model {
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
            self.health.dearest_reservation.get().max(least)
        } else {
            0.0
        }
    }

    /// With a `label`, the reply is stored with its charge, and asking under that label again costs nothing.
    pub async fn ask(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
    ) -> Result<Answer, Halt> {
        self.health
            .dearest_reservation
            .update(|dearest| dearest.max(self.worst_usd(request)));
        if let Some(reply) = label
            .map(|label| account.budget.store.reply(account.job, label))
            .transpose()?
            .flatten()
        {
            return Ok(Ok(reply));
        }
        let asking = self.ask_with_retries(account, label, request);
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

    async fn ask_with_retries(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
    ) -> Result<Answer, Halt> {
        let paid = Cell::new(0.0);
        let (mut waits, mut failures, mut is_suspect) = (0, 0, false);
        loop {
            let failure = match self.attempt_in_turn(account, label, request, &paid).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failure) => failure,
            };
            let mut pause = Duration::ZERO;
            match failure.fault {
                Fault::Adjusted => continue,
                Fault::Fatal => return Err(self.die(&failure.message)),
                Fault::MaybeFatal => {
                    let _only_probe = self.health.probing.lock().await;
                    self.die_if_a_probe_is_refused(account).await?;
                    return Ok(Err(failure.message));
                }
                Fault::Rejected => {
                    self.check_if_all_are_rejected(account).await?;
                    return Ok(Err(failure.message));
                }
                Fault::RateLimited(asked) => pause = asked.unwrap_or_default(),
                Fault::Unavailable(asked) => {
                    (failures, pause) = (failures + 1, asked.unwrap_or_default())
                }
                Fault::Unreachable => {}
                // A stall is slow and is charged in full, so it gets fewer chances.
                Fault::Stalled => failures += FAILURES_BEFORE_PROBE,
            }
            if failures >= FAILURES_BEFORE_PROBE && self.answers_others(account).await? {
                if std::mem::replace(&mut is_suspect, true) {
                    return Ok(Err(failure.message));
                }
            } else {
                is_suspect = false;
                self.check_patience(&failure, pause)?;
            }
            tokio::time::sleep(pause + backoff(waits) / if pause.is_zero() { 1 } else { 8 }).await;
            waits += 1;
        }
    }

    fn check_patience(&self, failure: &Failure, pause: Duration) -> Result<(), Halt> {
        let now = clock::now();
        let since = self.health.troubled_since.get().unwrap_or(now);
        self.health.troubled_since.set(Some(since));
        let waited = now - since;
        let patience = match (failure.fault, self.health.answers.get()) {
            (Fault::RateLimited(Some(_)), _) => self.outage_wait.max(LONGEST_RETRY_AFTER),
            (Fault::Unavailable(Some(_)), _) | (Fault::RateLimited(_), _) | (_, 1..) => {
                self.outage_wait
            }
            (Fault::Stalled, _) => Duration::ZERO,
            (Fault::Unreachable, _) => FIRST_CONNECT_WAIT.min(self.outage_wait),
            _ => FIRST_CONTACT_WAIT.min(self.outage_wait),
        };
        if waited + pause < patience {
            if waited + pause > QUIET_WAIT && !self.health.has_told_of_wait.get() {
                self.health.has_told_of_wait.set(true);
                process::say(&format!("waiting for {}: {}", self.name, failure.message));
            }
            return Ok(());
        }
        let asked = if pause.is_zero() {
            String::new()
        } else {
            format!(", and it asks for {} s more", pause.as_secs())
        };
        Err(self.die(&format!(
            "{} (tried for {} s{asked})",
            failure.message,
            waited.as_secs()
        )))
    }

    /// Whether some other request is answered now, if need be a tiny one.
    async fn answers_others(&self, account: &Account) -> Result<bool, Halt> {
        let answers = self.health.answers.get();
        let _only_probe = match self.health.probing.try_lock() {
            Ok(guard) => guard,
            Err(_) => {
                drop(self.health.probing.lock().await);
                return Ok(self.health.answers.get() > answers);
            }
        };
        self.probe(account).await?;
        Ok(self.health.answers.get() > answers)
    }

    /// A few rejections in a row may be these requests' fault, or the account's.
    async fn check_if_all_are_rejected(&self, account: &Account) -> Result<(), Halt> {
        self.health.rejections.update(|rejections| rejections + 1);
        let _only_probe = self.health.probing.lock().await;
        if self.health.rejections.get() < REJECTIONS_BEFORE_PROBE {
            return Ok(());
        }
        self.die_if_a_probe_is_refused(account).await
    }

    async fn die_if_a_probe_is_refused(&self, account: &Account) -> Result<(), Halt> {
        let Some(failure) = self.probe(account).await? else {
            return Ok(());
        };
        match failure.fault {
            Fault::Rejected | Fault::Fatal | Fault::MaybeFatal => Err(self.die(&failure.message)),
            _ => Ok(()),
        }
    }

    async fn probe(&self, account: &Account) -> Result<Option<Failure>, Halt> {
        let probe = Request {
            prompt: "Reply with the word OK.".into(),
            most_wait: Some(PROBE_WAIT),
            ..Request::default()
        };
        loop {
            let paid = Cell::new(0.0);
            match self.attempt_in_turn(account, None, &probe, &paid).await? {
                Err(failure) if failure.fault == Fault::Adjusted => {}
                result => return Ok(result.err()),
            }
        }
    }

    /// A call goes alone where a crowd would multiply a loss: until a first answer has shown that the cap and the price
    /// hold, while failures are being charged, and until a long prefix is cached.
    async fn attempt_in_turn(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
        paid: &Cell<f64>,
    ) -> Result<Result<Reply, Failure>, Halt> {
        let (health, is_cached) = (
            &self.health,
            request.system.len() >= SHORTEST_CACHED_PREFIX && self.backend.rewards_warming(),
        );
        let prefix = is_cached.then(|| hash::number([&*request.system]));
        let must_go_alone = || {
            let is_cold =
                prefix.is_some_and(|prefix| !health.warm_prefixes.borrow().contains(&prefix));
            is_cold
                || health.wasted.borrow().attempts > 0
                || health.answers.get() == 0 && self.backend.may_cost_more()
        };
        let mut _turn = None;
        if must_go_alone() {
            _turn = Some(health.alone.lock().await).filter(|_| must_go_alone());
            self.check_alive()?;
            let wasted = health.wasted.borrow().attempts;
            if wasted > 1 {
                tokio::time::sleep(backoff(wasted)).await;
            }
        }
        let result = self.attempt(account, label, request, paid).await;
        health.warm_prefixes.borrow_mut().extend(prefix);
        result
    }

    async fn attempt(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
        paid: &Cell<f64>,
    ) -> Result<Result<Reply, Failure>, Halt> {
        let slot = self.throttle.enter().await;
        self.check_alive()?;
        let hold = account
            .reserve(self.role, self.worst_usd(request))
            .await
            .map_err(|halt| {
                match (halt, &*self.health.wasted.borrow()) {
                    // The money went on failures, so this is the provider's end and not the budget's.
                    (Halt::Limit(limit), waste) if waste.attempts > 0 => Halt::Dead(format!(
                        "{} keeps failing ({}), and {limit}",
                        self.name, waste.last_cause
                    )),
                    (halt, _) => halt,
                }
            })?;
        if let Err(dead) = self.check_alive() {
            hold.settle(0.0, Default::default())?;
            return Err(dead);
        }
        let reserved = hold.usd();
        let mut result = self.backend.send(request).await;
        let usage = result.as_ref().ok().and_then(|reply| reply.usage);
        let stated_usd = match &result {
            Ok(_) => usage.and_then(|usage| self.backend.usd(&usage)),
            Err(failure) => failure.usd,
        };
        let stated_usd = stated_usd.unwrap_or(reserved);
        let is_absurd = stated_usd > MAX_BELIEVABLE_USD.max(MAX_BELIEVABLE_RESERVATIONS * reserved);
        let usd = if is_absurd { reserved } else { stated_usd };
        paid.update(|paid| paid + usd);
        match &mut result {
            Ok(reply) => {
                reply.usd = paid.get();
                hide_in_reply(reply);
                self.note_answer(&slot);
            }
            Err(failure) => {
                failure.message = text::one_line(&failure.message, 600);
                self.note_failure(failure, usd, &slot);
            }
        }
        let store = &account.budget.store;
        store.atomically(|| {
            hold.settle(usd, usage.unwrap_or_default())?;
            if let (Some(label), Ok(reply)) = (label, &result) {
                store.save_reply(account.job, label, reply)?;
            }
            Ok(())
        })?;
        if is_absurd {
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
        if usd > reserved * 1.001 + 1e-9 && !self.runs_tasks() {
            return Err(self.die(&format!(
                "a call cost {}, more than its worst case of {}, so the budget cannot be held. Set \
                 its price, and if the server ignores the output cap, set the provider's \
                 `token_field`",
                text::usd(usd),
                text::usd(reserved)
            )));
        }
        Ok(result)
    }

    fn note_answer(&self, slot: &Slot) {
        self.health.answers.update(|answers| answers + 1);
        self.health.troubled_since.set(None);
        self.health.rejections.set(0);
        self.health.has_told_of_wait.set(false);
        self.health.wasted.take();
        slot.answered();
    }

    fn note_failure(&self, failure: &Failure, usd: f64, slot: &Slot) {
        if usd > 0.0 && failure.fault != Fault::Rejected {
            let mut wasted = self.health.wasted.borrow_mut();
            wasted.attempts += 1;
            wasted.last_cause = failure.message.clone();
        }
        if let Fault::RateLimited(pause) = failure.fault {
            slot.refused(pause.filter(|&pause| pause < LONGEST_RETRY_AFTER));
        }
    }

    fn check_alive(&self) -> Result<(), Halt> {
        self.health
            .cause_of_death
            .borrow()
            .clone()
            .map_or(Ok(()), |cause| Err(Halt::Dead(cause)))
    }

    fn die(&self, cause: &str) -> Halt {
        let mut known = self.health.cause_of_death.borrow_mut();
        Halt::Dead(
            known
                .get_or_insert_with(|| {
                    format!(
                        "cannot use {} as the {}: {cause}",
                        self.name,
                        self.role.name()
                    )
                })
                .clone(),
        )
    }
}

fn backoff(waits: u32) -> Duration {
    Duration::from_millis(200 << waits.min(5)).mul_f64(rand::random_range(0.5..1.0))
}
