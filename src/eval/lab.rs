//! What all the work of one command shares: the store, the budget, the models and whoever is
//! watching.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::model::budget::{Account, Budget, Ceiling, Limits};
use crate::model::notify::Notifier;
use crate::model::{Model, Models, Role};
use crate::settings::{
    self, Amount, Ceilings, DEFAULT_DAILY_USD, DEFAULT_MONTHLY_USD, Overrides, Settings,
};
use crate::skill::Skill;
use crate::store::{Kind, Store};

const DEFAULT_BUDGET_USD: f64 = 5.0;

/// What the user gave this command.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    pub usd: Option<f64>,
    pub calls: Option<u64>,
    pub time: Option<Duration>,
    /// How many commands share `usd` and `calls`.
    pub shards: Option<usize>,
    /// Whether nobody is waiting for the result.
    pub is_unattended: bool,
    /// Whether it only looks, and must leave everything as it is.
    pub is_dry: bool,
}

pub struct Progress<'a> {
    pub skill: &'a str,
    pub activity: &'a str,
    pub done: usize,
    pub total: usize,
    pub score: Option<f64>,
    /// An estimate, where there is one.
    pub time_left: Option<Duration>,
    pub usd: f64,
}

pub trait Watcher {
    fn note(&self, skill: &str, line: &str);
    fn progress(&self, progress: Progress);
}

pub struct Lab {
    pub home: PathBuf,
    pub store: Rc<Store>,
    pub budget: Rc<Budget>,
    pub watcher: Rc<dyn Watcher>,
    pub seed: u64,
    models: Models,
    overrides: Overrides,
    said: RefCell<HashSet<String>>,
}

impl Allowance {
    /// The default ceilings bind only a command that was given no budget of its own.
    pub fn limits(&self, ceilings: &[Ceilings]) -> Limits {
        let lowest = |of: fn(&Ceilings) -> Option<Amount>| {
            ceilings
                .iter()
                .filter_map(of)
                .map(|usd| usd.0)
                .reduce(f64::min)
        };
        let daily = lowest(|set| set.daily_usd);
        let monthly = lowest(|set| set.monthly_usd);
        let ceiling = |stated: Option<f64>, usual: f64| {
            let usd = stated.or(self.usd.is_none().then_some(usual))?;
            Some(Ceiling {
                usd,
                is_stated: stated.is_some(),
            })
        };
        let shards = self.shards.unwrap_or(1);
        Limits {
            usd: self.usd.unwrap_or(DEFAULT_BUDGET_USD) / shards as f64,
            calls: self.calls.map(|calls| calls / shards as u64),
            time: self.time,
            is_unattended: self.is_unattended,
            daily: ceiling(daily, DEFAULT_DAILY_USD),
            monthly: ceiling(monthly, DEFAULT_MONTHLY_USD.max(daily.unwrap_or(0.0))),
        }
    }
}

impl Lab {
    /// Where the skills' settings differ, the lowest ceilings hold.
    pub fn open(
        skills: &[Skill],
        overrides: Overrides,
        allowance: Allowance,
        seed: u64,
        watcher: Rc<dyn Watcher>,
    ) -> Result<Self> {
        // Settings that cannot be used are their own skill's error, when its turn comes.
        let each: Vec<Settings> = skills
            .iter()
            .filter_map(|skill| Settings::load(&[&skill.dir, &skill.named_dir], &overrides).ok())
            .collect();
        let ceilings: Vec<Ceilings> = each.iter().map(|settings| settings.limits).collect();
        let limits = allowance.limits(&ceilings);
        let notifier = each
            .iter()
            .find(|settings| settings.notify.url_env.is_some())
            .map(|settings| Notifier::new(&settings.notify));
        let home = settings::home()?;
        let open = if allowance.is_dry {
            Store::open_to_look
        } else {
            Store::open
        };
        let store = Rc::new(open(&home)?);
        let budget = Budget::new(store.clone(), limits, notifier.unwrap_or_default())?;
        Ok(Self {
            home,
            store,
            budget,
            watcher,
            seed,
            models: Models::new(allowance.is_dry),
            overrides,
            said: RefCell::default(),
        })
    }

    /// Says a line about a skill, unless this command has said it already.
    pub fn note_once(&self, skill: &Skill, line: &str) {
        let is_new = self.said.borrow_mut().insert(skill.key() + line);
        if is_new {
            self.watcher.note(&skill.name, line);
        }
    }

    pub fn settings(&self, skill: &Skill) -> Result<Settings> {
        self.settings_in(&[&skill.dir, &skill.named_dir])
    }

    pub fn settings_in(&self, folders: &[&Path]) -> Result<Settings> {
        Settings::load(folders, &self.overrides)
    }

    pub fn model(&self, name: &str, role: Role, settings: &Settings) -> Result<Rc<Model>> {
        self.models.connect(name, role, settings, &self.budget)
    }

    /// The model that writes, for work that cannot do without one.
    pub fn writer(&self, settings: &Settings) -> Result<Rc<Model>> {
        let name = settings.proposer_name()?.ok_or_else(|| {
            anyhow::anyhow!("this needs a model that can write; name one with --proposer")
        })?;
        self.model(name, Role::Proposer, settings)
    }

    pub fn start_job(&self, kind: Kind, skill: &Skill) -> Result<Account> {
        self.budget.open(self.store.start_job(kind, &skill.key())?)
    }
}
