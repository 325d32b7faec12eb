//! One call to a model: paid for once, retried while that can help, and given up when it cannot.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::budget::{Account, Limit};
use super::connect::Sampling;
use super::secrets::Secrets;
use super::throttle::Throttle;
use super::{Answer, Backend, Failure, Fault, Halt, Reply, Request, Role};
use crate::text;

/// A provider that has never answered is more likely set up wrong than down for a moment.
const FIRST_CONTACT_WAIT: Duration = Duration::from_secs(12);
const FIRST_CONNECT_WAIT: Duration = Duration::from_secs(4);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(900);
/// After this many failures of one request, find out whether it or the provider is at fault.
const FAILURES_BEFORE_PROBE: u32 = 4;
const REJECTIONS_OF_A_WRONG_SETUP: u32 = 6;
/// About 1,024 tokens, below which no provider caches.
const SHORTEST_CACHED_PREFIX: usize = 4096;

pub struct Model {
    pub name: String,
    pub sampling: Sampling,
    pub(super) role: Role,
    pub(super) backend: Rc<dyn Backend>,
    pub(super) throttle: Rc<Throttle>,
    pub(super) secrets: Secrets,
    pub(super) outage_wait: Duration,
    pub(super) health: Health,
}

#[derive(Default)]
pub(super) struct Health {
    answers: Cell<u64>,
    rejections: Cell<u32>,
    troubled_since: Cell<Option<Instant>>,
    cause_of_death: RefCell<Option<String>>,
    probing: Mutex<()>,
    warm_prefixes: RefCell<HashSet<u64>>,
    warming: Mutex<()>,
    dearest_reservation: Cell<f64>,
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

    pub fn worst_usd(&self, request: &Request) -> f64 {
        self.backend.worst_usd(request)
    }

    /// The room that a call like those so far needs in the budget.
    pub fn headroom_usd(&self) -> f64 {
        let least = self.worst_usd(&Request::default());
        if least > 0.0 { self.health.dearest_reservation.get().max(least) } else { 0.0 }
    }

    /// With a `label`, the reply is stored with its charge, and asking under that label again costs nothing.
    pub async fn ask(&self, account: &Account, label: Option<&str>, request: &Request) -> Result<Answer, Halt> {
        self.health.dearest_reservation.update(|dearest| dearest.max(self.worst_usd(request)));
        if let Some(reply) = label.map(|label| account.budget.store.reply(account.job, label)).transpose()?.flatten() {
            return Ok(Ok(reply));
        }
        let asking = self.ask_with_retries(account, label, request);
        match account.budget.limits().deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, asking).await.unwrap_or(Err(Halt::Limit(Limit::Time))),
            None => asking.await,
        }
    }

    async fn ask_with_retries(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
    ) -> Result<Answer, Halt> {
        let (health, paid) = (&self.health, Cell::new(0.0));
        let (mut waits, mut failures, mut is_suspect) = (0, 0, false);
        loop {
            let failure = match self.attempt_warmly(account, label, request, &paid).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failure) => failure,
            };
            let (answers, mut pause) = (health.answers.get(), Duration::ZERO);
            match failure.fault {
                Fault::Adjusted => continue,
                Fault::Fatal => return Err(self.die(&failure.message)),
                Fault::Rejected => {
                    health.rejections.update(|rejections| rejections + 1);
                    let is_set_up_wrong = answers == 0 && health.rejections.get() >= REJECTIONS_OF_A_WRONG_SETUP;
                    return if is_set_up_wrong { Err(self.die(&failure.message)) } else { Ok(Err(failure.message)) };
                }
                Fault::RateLimited(asked) => pause = asked.unwrap_or_default(),
                Fault::Unavailable(asked) => (failures, pause) = (failures + 1, asked.unwrap_or_default()),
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
            let backoff = Duration::from_millis(200 << waits.min(5)).mul_f64(rand::random_range(0.5..1.0));
            tokio::time::sleep(pause + if pause.is_zero() { backoff } else { backoff / 8 }).await;
            waits += 1;
        }
    }

    fn check_patience(&self, failure: &Failure, pause: Duration) -> Result<(), Halt> {
        let since = self.health.troubled_since.get().unwrap_or_else(Instant::now);
        self.health.troubled_since.set(Some(since));
        let patience = match (failure.fault, self.health.answers.get()) {
            _ if !pause.is_zero() => self.outage_wait.max(LONGEST_RETRY_AFTER),
            (Fault::RateLimited(_), _) | (_, 1..) => self.outage_wait,
            (Fault::Stalled, _) => Duration::ZERO,
            (Fault::Unreachable, _) => FIRST_CONNECT_WAIT.min(self.outage_wait),
            _ => FIRST_CONTACT_WAIT.min(self.outage_wait),
        };
        if since.elapsed() + pause < patience {
            return Ok(());
        }
        let asked =
            if pause.is_zero() { String::new() } else { format!(", and it asks for {} s more", pause.as_secs()) };
        Err(self.die(&format!("{} (tried for {} s{asked})", failure.message, since.elapsed().as_secs())))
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
        let probe = Request { prompt: "Reply with the word OK.".into(), ..Request::default() };
        self.attempt(account, None, &probe, &Cell::new(0.0)).await?.ok();
        Ok(self.health.answers.get() > answers)
    }

    /// The first call with a new long prefix goes alone, so that the rest find it cached.
    async fn attempt_warmly(
        &self,
        account: &Account,
        label: Option<&str>,
        request: &Request,
        paid: &Cell<f64>,
    ) -> Result<Result<Reply, Failure>, Halt> {
        let is_cached = request.system.len() >= SHORTEST_CACHED_PREFIX && self.backend.rewards_warming();
        let prefix = is_cached.then(|| text::number_hash([&*request.system]));
        if let Some(prefix) = prefix.filter(|prefix| !self.health.warm_prefixes.borrow().contains(prefix)) {
            let _alone = self.health.warming.lock().await;
            if !self.health.warm_prefixes.borrow().contains(&prefix) {
                let result = self.attempt(account, label, request, paid).await;
                self.health.warm_prefixes.borrow_mut().insert(prefix);
                return result;
            }
        }
        self.attempt(account, label, request, paid).await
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
        let hold = account.reserve(self.role, self.worst_usd(request)).await?;
        if let Err(dead) = self.check_alive() {
            hold.settle(0.0, Default::default())?;
            return Err(dead);
        }
        let (mut result, reserved) = (self.backend.send(request).await, hold.usd());
        let (usage, usd) = match &result {
            Ok(reply) => (reply.usage, reply.usage.and_then(|usage| self.backend.usd(&usage))),
            Err(failure) => (None, failure.usd),
        };
        let usd = usd.unwrap_or(reserved);
        paid.update(|paid| paid + usd);
        match &mut result {
            Ok(reply) => {
                reply.usd = paid.get();
                self.secrets.hide_in(reply);
                self.health.answers.update(|answers| answers + 1);
                self.health.troubled_since.set(None);
                slot.answered();
            }
            Err(failure) => {
                self.secrets.hide(&mut failure.message);
                failure.message = text::one_line(&failure.message, 600);
                if let Fault::RateLimited(pause) = failure.fault {
                    slot.refused(pause.filter(|&pause| pause < LONGEST_RETRY_AFTER));
                }
            }
        }
        let store = &account.budget.store;
        store.atomically(|| {
            hold.settle(usd, usage.unwrap_or_default())?;
            label.zip(result.as_ref().ok()).map_or(Ok(()), |(label, reply)| store.save_reply(account.job, label, reply))
        })?;
        // An agent's overshoot is part of its stated terms. A server's means that no reservation can be relied on.
        if usd > reserved * 1.001 + 1e-9 && !self.runs_tasks() {
            self.die(&format!(
                "a call cost {}, more than its worst case of {}, so the budget cannot be held. Check the price, and if the \
                 server ignores the output cap, set the provider's `token_field`",
                text::usd(usd), text::usd(reserved)
            ));
        }
        Ok(result)
    }

    fn check_alive(&self) -> Result<(), Halt> {
        self.health.cause_of_death.borrow().clone().map_or(Ok(()), |cause| Err(Halt::Dead(cause)))
    }

    fn die(&self, cause: &str) -> Halt {
        let mut known = self.health.cause_of_death.borrow_mut();
        Halt::Dead(
            known
                .get_or_insert_with(|| format!("cannot use {} as the {}: {cause}", self.name, self.role.name()))
                .clone(),
        )
    }
}
