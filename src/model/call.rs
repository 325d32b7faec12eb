//! One call to a model: paid for once, retried while that can help, and given up when it cannot.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard};

use super::backend::{Backend, FailedAttempt, Fault};
use super::budget::{Account, Hold};
use super::halt::{Halt, Limit};
use super::health::{Health, MAX_RETRY_AFTER, Patience};
use super::http::SHORTEST_PREFIX;
use super::json_reply::{JsonReply, strict_schema};
use super::reply::{Answer, Reply, Usage};
use super::request::{Request, Role, Sampling};
use super::secrets::hide_in_reply;
use super::throttle::{Slot, Throttle};
use super::transcript::Event;
use crate::hash;
use crate::process::clock;
use crate::text;

/// After this many failures of one request, find out whether it or the provider is at fault.
const FAILURES_BEFORE_PROBE: u32 = 4;
const RECENT_ANSWERS: u64 = 20;
const PROBE_WAIT: Duration = Duration::from_secs(60);
/// The shortest time for which a provider keeps a prefix, less a margin.
const CACHE_LIFE: Duration = Duration::from_secs(270);
/// A lean cap is this many times the longest output so far, and no less than the least.
const LEAN_CAP_MARGIN: u64 = 4;
const LEAST_LEAN_CAP: u64 = 4096;
/// How often a subscription that has not said when it renews is tried again.
const RENEWAL_POLL: Duration = Duration::from_secs(900);
/// A cost above both of these is taken for a fault in the reply. Once booked, it would use up the
/// ceilings of all later commands.
const MAX_BELIEVABLE_USD: f64 = 20.0;
const MAX_BELIEVABLE_RESERVATIONS: f64 = 100.0;

/// How a model is to be called.
pub(super) struct Terms {
    pub name: String,
    pub role: Role,
    pub sampling: Sampling,
    /// The setting by which the user capped it, if any.
    pub stated_cap: Option<&'static str>,
    pub tuning: String,
    pub outage_wait: Duration,
}

pub struct Model {
    /// As it is stored and shown, which is without any key.
    pub name: String,
    pub sampling: Sampling,
    /// Differs with `reasoning_effort` and `extra_body`, and is empty without them.
    pub tuning: String,
    stated_cap: Option<&'static str>,
    role: Role,
    backend: Rc<dyn Backend>,
    throttle: Rc<Throttle>,
    health: RefCell<Health>,
    /// Held while a tiny request finds out whether the provider answers at all.
    probing: Mutex<()>,
    /// Held by a call that must go alone.
    alone: Mutex<()>,
    /// When each long prefix was last sent.
    warm_prefixes: RefCell<HashMap<u64, Duration>>,
    dearest_reservation: Cell<f64>,
    longest_output: Cell<u64>,
    usual_seconds: Cell<f64>,
}

/// One request on its way through its attempts.
struct Call<'a> {
    account: &'a Account,
    label: Option<&'a str>,
    request: &'a Request,
    paid_usd: f64,
    /// Set once an answer has outgrown a lean cap.
    needs_full_cap: bool,
}

struct Reserved<'a> {
    hold: Hold<'a>,
    /// What to send instead, if there was room only for a lower cap.
    lean: Option<Request>,
}

type Attempt = Result<Reply, FailedAttempt>;

impl Model {
    pub(super) fn new(terms: Terms, backend: Rc<dyn Backend>, throttle: Rc<Throttle>) -> Self {
        Self {
            name: terms.name,
            sampling: terms.sampling,
            tuning: terms.tuning,
            stated_cap: terms.stated_cap,
            role: terms.role,
            backend,
            throttle,
            health: RefCell::new(Health::new(terms.outage_wait)),
            probing: Mutex::default(),
            alone: Mutex::default(),
            warm_prefixes: RefCell::default(),
            dearest_reservation: Cell::default(),
            longest_output: Cell::default(),
            usual_seconds: Cell::default(),
        }
    }

    /// Names the cap and the setting that moves it.
    fn cut_off_cause(&self) -> String {
        let cap = self.sampling.max_tokens;
        let setting = self.stated_cap.unwrap_or("max_output_tokens");
        let tokens = if self.runs_tasks() {
            String::new()
        } else {
            format!(" of {cap} tokens")
        };
        format!(
            "the answer was cut off at the output limit{tokens}; raise `{setting}`, or lower \
             `reasoning_effort`"
        )
    }

    /// How long its recent answers have taken. Zero before the first.
    pub fn usual_seconds(&self) -> f64 {
        self.usual_seconds.get()
    }

    pub fn concurrency(&self) -> usize {
        self.throttle.most
    }

    pub fn runs_tasks(&self) -> bool {
        self.backend.runs_tasks()
    }

    pub fn is_agent(&self) -> bool {
        self.backend.is_agent()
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

    /// What a call with these tokens would be charged. `None` if tokens do not decide that.
    pub fn expected_usd(&self, usage: &Usage) -> Option<f64> {
        self.backend.expected_usd(usage)
    }

    /// The least room in the budget with which the request can be sent.
    pub fn reservation_usd(&self, request: &Request) -> f64 {
        match self.lean(request) {
            Some(lean) => self.backend.worst_usd(&lean),
            None => self.backend.worst_usd(request),
        }
    }

    /// The request with a lower cap, for when the budget has no room for the default one. Few
    /// answers come near that, and to wait for it would leave money unused and calls in a queue.
    fn lean(&self, request: &Request) -> Option<Request> {
        let cap = self
            .longest_output
            .get()
            .saturating_mul(LEAN_CAP_MARGIN)
            .max(LEAST_LEAN_CAP);
        let is_lower = cap < self.sampling.max_tokens.into();
        (is_lower && self.stated_cap.is_none() && !self.runs_tasks()).then(|| Request {
            lean_cap: Some(cap as u32),
            ..request.clone()
        })
    }

    /// The room that a call like those so far needs in the budget.
    pub fn headroom_usd(&self) -> f64 {
        let least = self.reservation_usd(&Request::default());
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
        let worst_usd = self.reservation_usd(request);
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
            needs_full_cap: false,
        });
        match account.budget.schedule.time_left() {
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
                Fault::Fatal => return Err(self.die(&failure.message)),
                Fault::UsedUp(renewal) => {
                    self.wait_for_renewal(account, renewal, waits, &failure.message)
                        .await?;
                    waits += 1;
                    continue;
                }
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

    /// Sits out a subscription's limit, if the command has the time.
    async fn wait_for_renewal(
        &self,
        account: &Account,
        renewal: Option<Duration>,
        waits: u32,
        message: &str,
    ) -> Result<(), Halt> {
        // Clocks differ, so a limit can outlast its own time a little.
        let margin = Duration::from_secs(1 << waits.min(10));
        let pause = renewal.map_or(RENEWAL_POLL, |renewal| renewal + margin);
        let schedule = &account.budget.schedule;
        let length = text::duration(pause);
        if !schedule.can_wait(pause) {
            let when = match renewal {
                Some(_) => format!("It renews in {length}"),
                None => "It does not say when it renews".into(),
            };
            return Err(self.die(&format!(
                "{message}. {when}; run the same command then, or give it the --max-time to wait"
            )));
        }
        if !self.throttle.is_paused() {
            tracing::warn!("waiting {length} for {}: {message}", self.name);
        }
        schedule.note_pause(pause);
        self.throttle.pause_for(pause);
        tokio::time::sleep(pause).await;
        Ok(())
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
            needs_full_cap: false,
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
        let was_read = matches!(
            &attempt,
            Ok(Ok(_)
                | Err(FailedAttempt {
                    fault: Fault::Rejected,
                    ..
                }))
        );
        if let Some(prefix) = prefix.filter(|_| was_read) {
            self.warm_prefixes.borrow_mut().insert(prefix, clock::now());
        }
        attempt
    }

    /// The hash of the request's prefix, if the provider will cache it.
    fn cached_prefix(&self, request: &Request) -> Option<u64> {
        let is_long = request.system.len() >= SHORTEST_PREFIX;
        (is_long && self.backend.rewards_warming()).then(|| hash::number([&*request.system]))
    }

    /// A call goes alone where a crowd would multiply a loss: until a first answer has shown that
    /// the cap and the price hold, while failures are being charged, and until a long prefix is
    /// cached.
    fn must_go_alone(&self, prefix: Option<u64>) -> bool {
        let health = self.health.borrow();
        let is_unproven = health.answers() == 0 && self.backend.may_cost_more();
        let is_cold = prefix.is_some_and(|prefix| {
            let last_sent = self.warm_prefixes.borrow().get(&prefix).copied();
            last_sent.is_none_or(|sent| clock::now() > sent + CACHE_LIFE)
        });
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
        let Reserved { hold, lean } = self.reserve(call).await?;
        let reserved = hold.usd();
        let started = clock::now();
        let mut attempt = self
            .backend
            .send(lean.as_ref().unwrap_or(call.request))
            .await;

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
        let output_tokens = usage.map_or(0, |usage| usage.output);
        self.longest_output
            .update(|longest| longest.max(output_tokens));

        match &mut attempt {
            Ok(reply) if reply.is_cut_off && lean.is_some() => {
                call.needs_full_cap = true;
                attempt = Err(FailedAttempt::free(
                    Fault::Adjusted,
                    "it needs the whole cap",
                ));
            }
            Err(failure) if failure.fault == Fault::Rejected && usd == 0.0 && lean.is_some() => {
                call.needs_full_cap = true;
                failure.fault = Fault::Adjusted;
            }
            Ok(reply) => {
                reply.usd = call.paid_usd;
                reply.seconds = clock::now().saturating_sub(started).as_secs_f64();
                if reply.is_cut_off && reply.transcript.stop_cause().is_none() {
                    reply.transcript.push(Event::Stopped {
                        cause: self.cut_off_cause(),
                    });
                }
                reply
                    .transcript
                    .frame(call.request.user_message(), &reply.text);
                hide_in_reply(reply);
                self.health.borrow_mut().note_answer();
                let recent = self.health.borrow().answers().min(RECENT_ANSWERS) as f64;
                self.usual_seconds
                    .update(|usual| usual + (reply.seconds - usual) / recent);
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

    async fn reserve<'a>(&self, call: &Call<'a>) -> Result<Reserved<'a>, Halt> {
        self.check_alive()?;
        let mut worst_usd = self.backend.worst_usd(call.request);
        if let Some(hold) = call.account.reserve_at_once(self.role, worst_usd)? {
            return Ok(Reserved { hold, lean: None });
        }
        let lean = self.lean(call.request).filter(|_| !call.needs_full_cap);
        if let Some(lean) = &lean {
            worst_usd = self.backend.worst_usd(lean);
        }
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
        Ok(Reserved { hold, lean })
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
