//! The wall: each attempt reserves its worst case before it is sent, and settles afterwards.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::Date;
use tokio::sync::Notify;

use super::halt::Halt;
pub use super::halt::Limit;
use super::notify::Notifier;
use super::reply::Usage;
use super::request::Role;
use super::schedule::Schedule;
use crate::process::clock;
use crate::store::{Charge, JobId, Nanos, Store, nanos, to_usd};
use crate::text::usd;

pub const ALERT_SHARE: f64 = 0.8;
/// Another process may be suspended with money on hold.
const MAX_WAIT_FOR_OTHERS: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub usd: f64,
    pub calls: Option<u64>,
    pub time: Option<Duration>,
    /// Whether nobody is waiting for the result, so that slower calls will do.
    pub is_unattended: bool,
    pub daily: Option<Ceiling>,
    pub monthly: Option<Ceiling>,
}

/// The most that all commands together may spend in a period.
#[derive(Clone, Copy, Debug)]
pub struct Ceiling {
    pub usd: f64,
    /// Whether the user set it.
    pub is_stated: bool,
}

#[derive(Clone, Copy, Default)]
struct Used {
    /// All that is charged, of which `held` is reserved by calls in flight.
    nanos: Nanos,
    held: Nanos,
    calls: u64,
}

impl Used {
    fn spent(self) -> Nanos {
        self.nanos - self.held
    }
}

/// One command's limits, shared by all its skills.
pub struct Budget {
    pub store: Rc<Store>,
    pub notifier: Notifier,
    pub schedule: Rc<Schedule>,
    limits: Cell<Limits>,
    used: Cell<Used>,
    has_refused: Cell<bool>,
    settled: Notify,
    open_accounts: RefCell<Vec<Rc<Cell<Used>>>>,
}

/// One job's part of the budget.
pub struct Account {
    pub job: JobId,
    pub budget: Rc<Budget>,
    used: Rc<Cell<Used>>,
}

/// A reservation. Unless it is settled, all of it stays charged.
pub(super) struct Hold<'a> {
    account: &'a Account,
    role: Role,
    day: Date,
    nanos: Nanos,
}

/// A limit that a reservation would break.
struct Obstacle {
    limit: Limit,
    /// Whether the reservation may fit once the calls in flight have settled.
    may_clear: bool,
}

impl Obstacle {
    fn lasting(limit: Limit) -> Self {
        Self {
            limit,
            may_clear: false,
        }
    }
}

/// What an account can still count on.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub usd: f64,
    pub calls: f64,
    pub seconds: f64,
    /// How many accounts share the budget.
    pub shares: usize,
    /// The ceiling that leaves less than the budget does, if any.
    pub ceiling: Option<&'static str>,
}

impl Limits {
    fn periods(&self, today: Date) -> Vec<Period> {
        let daily = self.daily.map(|ceiling| Period {
            name: "daily",
            since: today,
            ceiling,
        });
        let since = today.first_of_month();
        let monthly = self.monthly.map(|ceiling| Period {
            name: "monthly",
            since,
            ceiling,
        });
        daily.into_iter().chain(monthly).collect()
    }
}

/// The day or the month so far, with its ceiling.
struct Period {
    name: &'static str,
    since: Date,
    ceiling: Ceiling,
}

pub fn today() -> Date {
    jiff::ZonedDateTime::now().date()
}

impl Budget {
    pub fn new(store: Rc<Store>, limits: Limits, notifier: Notifier) -> Result<Rc<Self>> {
        store.forget_dead_holds()?;
        Ok(Rc::new(Self {
            store,
            notifier,
            limits: limits.into(),
            used: Cell::default(),
            schedule: Schedule::new(limits.time, limits.is_unattended).into(),
            has_refused: Cell::new(false),
            settled: Notify::new(),
            open_accounts: RefCell::default(),
        }))
    }

    fn is_out_of_time(&self) -> bool {
        self.schedule.time_left() == Some(Duration::ZERO)
    }

    pub fn limits(&self) -> Limits {
        self.limits.get()
    }

    pub fn bound_calls_by_default(&self, most: u64) {
        self.limits.update(|limits| Limits {
            calls: limits.calls.or(Some(most)),
            ..limits
        });
    }

    /// Whether a call has run into a limit.
    pub fn has_refused(&self) -> bool {
        self.has_refused.get() || self.is_out_of_time()
    }

    /// Without what calls in flight have reserved.
    pub fn spent_usd(&self) -> f64 {
        to_usd(self.used.get().spent())
    }

    /// What the job spent before, in an interrupted command, counts against this one.
    pub fn open(self: &Rc<Self>, job: JobId) -> Result<Account> {
        let account = Account {
            job,
            budget: self.clone(),
            used: Rc::default(),
        };
        for spend in self.store.spend_by_role(job)?.values() {
            account.count(Used {
                nanos: nanos(spend.usd),
                held: 0,
                calls: spend.calls as u64,
            });
        }
        self.open_accounts.borrow_mut().push(account.used.clone());
        Ok(account)
    }

    /// The first limit that `amount` would break.
    fn obstacle(&self, amount: Nanos, today: Date) -> Result<Option<Obstacle>> {
        let limits = self.limits();
        let used = self.used.get();
        if self.is_out_of_time() {
            return Ok(Some(Obstacle::lasting(Limit::Time)));
        }
        if let Some(most) = limits.calls
            && used.calls >= most
        {
            return Ok(Some(Obstacle::lasting(Limit::Calls(most))));
        }
        if amount == 0 {
            return Ok(None);
        }
        let excess = used.nanos + amount - nanos(limits.usd);
        if excess > 0 {
            return Ok(Some(Obstacle {
                limit: Limit::Budget {
                    usd: limits.usd,
                    call_usd: to_usd(amount),
                },
                may_clear: excess <= used.held,
            }));
        }
        for Period {
            name: period,
            since,
            ceiling,
        } in limits.periods(today)
        {
            let usd = ceiling.usd;
            let excess = self.store.spent_since(since)? + amount - nanos(usd);
            if excess > 0 {
                return Ok(Some(Obstacle {
                    limit: Limit::Ceiling { period, usd },
                    may_clear: excess <= self.store.held_by_live_processes()?,
                }));
            }
        }
        Ok(None)
    }

    fn alert_near_ceilings(&self, today: Date) -> Result<()> {
        for Period {
            name: period,
            since,
            ceiling,
        } in self.limits().periods(today)
        {
            let Ceiling {
                usd: ceiling,
                is_stated,
            } = ceiling;
            let charged = self.store.spent_since(since)?;
            let mark = nanos(ALERT_SHARE * ceiling);
            // The first test spares nearly every call the second one's query.
            if charged < mark || charged - self.store.held_by_live_processes()? < mark {
                continue;
            }
            // Where the command's own budget runs out no later, the ceiling stops nothing.
            let budget_left = nanos(self.limits().usd) - self.used.get().nanos;
            if !is_stated && nanos(ceiling) - charged >= budget_left {
                continue;
            }
            let is_new = self
                .store
                .raise_alert(&format!("{period} {since} {ceiling}"))?;
            if is_new {
                let ceiling = usd(ceiling);
                self.notifier.alert(&format!(
                    "80% of the {period} ceiling of {ceiling} is spent"
                ));
            }
        }
        Ok(())
    }
}

impl Account {
    /// Without what calls in flight have reserved.
    pub fn spent_usd(&self) -> f64 {
        to_usd(self.used.get().spent())
    }

    pub fn calls(&self) -> u64 {
        self.used.get().calls
    }

    /// Gives what is left of its share to the other accounts.
    pub fn close(&self) {
        self.budget
            .open_accounts
            .borrow_mut()
            .retain(|used| !Rc::ptr_eq(used, &self.used));
    }

    /// An equal share of what the open accounts have between them, less what this one has used.
    pub fn room(&self) -> Result<Room> {
        let budget = &self.budget;
        let limits = budget.limits();
        let mut left = nanos(limits.usd) - budget.used.get().spent();
        let mut ceiling = None;
        for period in limits.periods(today()) {
            let under = nanos(period.ceiling.usd) - budget.store.spent_since(period.since)?
                + budget.store.held_by_live_processes()?;
            if under < left {
                left = under;
                ceiling = Some(period.name);
            }
        }
        let calls_left = match limits.calls {
            Some(most) => most as f64 - budget.used.get().calls as f64,
            None => f64::INFINITY,
        };
        Ok(Room {
            shares: budget.open_accounts.borrow().len().max(1),
            ceiling,
            usd: self.share_of(to_usd(left), |used| to_usd(used.spent())),
            calls: self.share_of(calls_left, |used| used.calls as f64),
            seconds: budget
                .schedule
                .time_left()
                .map_or(f64::INFINITY, |left| left.as_secs_f64()),
        })
    }

    /// This account's part of what is `left` of the resource that `measure` counts.
    fn share_of(&self, left: f64, measure: fn(Used) -> f64) -> f64 {
        let open = self.budget.open_accounts.borrow();
        let used_by_all: f64 = open.iter().map(|used| measure(used.get())).sum();
        let equal_share = (left + used_by_all) / open.len().max(1) as f64;
        (equal_share - measure(self.used.get())).min(left).max(0.0)
    }

    pub(super) async fn reserve(&self, role: Role, worst_usd: f64) -> Result<Hold<'_>, Halt> {
        let budget = &self.budget;
        let since = clock::now();
        loop {
            let obstacle = match self.try_to_reserve(role, worst_usd)? {
                Ok(hold) => return Ok(hold),
                Err(obstacle) => obstacle,
            };
            let has_calls_in_flight = budget.used.get().held > 0;
            let is_patient = has_calls_in_flight || clock::now() - since < MAX_WAIT_FOR_OTHERS;
            if !(obstacle.may_clear && is_patient) {
                budget.has_refused.set(true);
                return Err(Halt::Limit(obstacle.limit));
            }
            // Other processes do not say when they settle, so the wait has an end.
            tokio::time::timeout(Duration::from_millis(100), budget.settled.notified())
                .await
                .ok();
        }
    }

    /// As [`Self::reserve`], but only if there is room now.
    pub(super) fn reserve_at_once(&self, role: Role, worst_usd: f64) -> Result<Option<Hold<'_>>> {
        Ok(self.try_to_reserve(role, worst_usd)?.ok())
    }

    fn try_to_reserve(&self, role: Role, worst_usd: f64) -> Result<Result<Hold<'_>, Obstacle>> {
        let amount = nanos(worst_usd);
        let day = today();
        if let Some(obstacle) = self.charge_if_it_fits(role, day, amount)? {
            return Ok(Err(obstacle));
        }
        self.count(Used {
            nanos: amount,
            held: amount,
            calls: 1,
        });
        Ok(Ok(Hold {
            account: self,
            role,
            day,
            nanos: amount,
        }))
    }

    /// In one transaction, so that two processes cannot both take the last of a ceiling.
    fn charge_if_it_fits(&self, role: Role, day: Date, amount: Nanos) -> Result<Option<Obstacle>> {
        let store = &self.budget.store;
        store.atomically(|| {
            let obstacle = self.budget.obstacle(amount, day)?;
            if obstacle.is_none() {
                let charge = Charge {
                    nanos: amount,
                    held: amount,
                    calls: 1,
                    ..Charge::default()
                };
                store.charge(self.job, role.name(), day, charge)?;
            }
            Ok(obstacle)
        })
    }

    /// Adds a change to this account and to the budget.
    fn count(&self, change: Used) {
        for used in [&*self.used, &self.budget.used] {
            used.update(|used| Used {
                nanos: used.nanos.saturating_add(change.nanos),
                held: used.held + change.held,
                calls: used.calls + change.calls,
            });
        }
    }
}

impl Hold<'_> {
    pub fn usd(&self) -> f64 {
        to_usd(self.nanos)
    }

    pub fn settle(self, usd: f64, usage: Usage) -> Result<()> {
        let account = self.account;
        let change = nanos(usd) - self.nanos;
        let charge = Charge {
            nanos: change,
            held: -self.nanos,
            calls: 0,
            input_tokens: usage.input,
            output_tokens: usage.output,
        };
        account
            .budget
            .store
            .charge(account.job, self.role.name(), self.day, charge)?;
        account.count(Used {
            nanos: change,
            ..Used::default()
        });
        if usd > 0.0 {
            account.budget.alert_near_ceilings(self.day)
        } else {
            Ok(())
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.account.count(Used {
            held: -self.nanos,
            ..Used::default()
        });
        self.account.budget.settled.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::store::Kind;

    #[tokio::test]
    async fn a_reservation_is_spent_only_if_its_call_is_abandoned() {
        let home = tempfile::tempdir().unwrap();
        let store = Rc::new(Store::open(home.path()).unwrap());
        let job = store.start_job(Kind::Eval, "a").unwrap();
        let limits = Limits {
            usd: 5.0,
            ..Limits::default()
        };
        let budget = Budget::new(store, limits, Notifier::default()).unwrap();
        let account = budget.open(job).unwrap();
        let answered = account.reserve(Role::Model, 1.0).await.unwrap();
        let abandoned = account.reserve(Role::Model, 2.0).await.unwrap();
        assert_eq!(account.spent_usd(), 0.0);
        answered.settle(0.25, Usage::default()).unwrap();
        assert_eq!(account.spent_usd(), 0.25);
        drop(abandoned);
        assert_eq!(account.spent_usd(), 2.25);
    }

    #[tokio::test]
    async fn no_mix_of_calls_passes_the_budget_and_the_ledger_agrees() {
        for seed in 0..40 {
            let home = tempfile::tempdir().unwrap();
            let mut rng = SmallRng::seed_from_u64(seed);
            let store = Rc::new(Store::open(home.path()).unwrap());
            let limit = rng.random_range(0.2..2.0);
            let budget = Budget::new(
                store.clone(),
                Limits {
                    usd: limit,
                    ..Limits::default()
                },
                Notifier::default(),
            )
            .unwrap();
            let accounts = ["a", "b"].map(|skill| {
                budget
                    .open(store.start_job(Kind::Eval, skill).unwrap())
                    .unwrap()
            });
            let charged = &Cell::new(0.0);
            let accounts = &accounts;
            let calls = (0..200).map(|call: usize| {
                let worst = rng.random_range(0.02..0.1);
                let share = rng.random_range(0.3..1.2_f64).min(1.0);
                let turns = rng.random_range(0..9);
                async move {
                    let Ok(hold) = accounts[call % 2].reserve(Role::Model, worst).await else {
                        return;
                    };
                    charged.update(|sum| sum + worst * share);
                    for _ in 0..turns {
                        tokio::task::yield_now().await;
                    }
                    hold.settle(worst * share, Usage::default()).unwrap();
                }
            });
            futures_util::future::join_all(calls).await;
            assert!(
                charged.get() <= limit && charged.get() > limit - 0.1,
                "seed {seed}: {} of {limit}",
                charged.get()
            );
            assert!((to_usd(store.spent_since(today()).unwrap()) - charged.get()).abs() < 1e-6);
        }
    }
}
