//! What a proposer is given, and what it gives back.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use crate::eval::ShownOutput;
use crate::model::Halt;
use crate::model::budget::Account;
use crate::optimize::guards::Guards;
use crate::optimize::history::{self, EarlierEdits};
use crate::optimize::notes::Page;
use crate::optimize::record::{Iteration, Origin};
use crate::skill::Snapshot;
use crate::skill::patch::Patch;
use crate::suite::Case;

/// A worked example stops counting, and a race needs this many cases that still do.
const MIN_CASES_LEFT: usize = 3;

pub trait Proposer {
    /// `None` if it has no more edits.
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a>;

    /// Asks for the next edit while one is raced. The reply is stored, where [`Self::propose`] finds it.
    fn ask_ahead(&self, _: &Training) -> Option<LocalBoxFuture<'static, ()>> {
        None
    }
}

pub type Proposed<'a> = LocalBoxFuture<'a, Result<Option<Proposal>, Halt>>;

/// How a run stands on its training cases.
pub struct Training<'a> {
    pub current: &'a Snapshot,
    /// The subject at iteration 0.
    pub first: Rc<Snapshot>,
    /// Those that still count.
    pub cases: Vec<PoolCase<'a>>,
    pub checks: Vec<CheckSummary>,
    pub failures: Vec<ShownOutput>,
    pub passes: Vec<ShownOutput>,
    /// The failures are of every kind, and the edit is to mend all the causes that recur.
    pub is_broad: bool,
    /// All of the current version's outputs, if the proposer is an agent.
    pub all_outputs: Vec<ShownOutput>,
    pub last_shifts: Vec<ShiftedCase>,
    pub notes: Page,
    /// This run's so far, the baseline first.
    pub iterations: &'a [Iteration],
    pub max_iterations: usize,
    pub earlier: &'a EarlierEdits,
    pub room_chars: usize,
    pub seed: u64,
    /// For trying an edit out before it is proposed.
    pub guards: &'a Guards,
    pub account: &'a Rc<Account>,
}

pub struct PoolCase<'a> {
    pub place: usize,
    pub case: &'a Case,
}

#[derive(Serialize)]
pub struct CheckSummary {
    pub name: String,
    /// `None` for the cases' own checks.
    pub question: Option<String>,
    pub pct: i64,
}

/// A case that an edit has mended or broken.
#[derive(Serialize)]
pub struct ShiftedCase {
    pub edit: usize,
    pub input: String,
    pub check: String,
    pub is_mended: bool,
}

pub struct Proposal {
    pub origin: Origin,
    pub hypothesis: String,
    /// The names of the checks that it should mend.
    pub targets: Vec<String>,
    /// The cases that it quotes, by their place in the pool.
    pub examples: Vec<usize>,
    /// The edit, or why there is none.
    pub patch: Result<Patch, String>,
    /// Names the edit wherever it is put, so that it is not tried twice.
    pub key: String,
    /// It has no edit, since the fault is in a check or in something that no edit can change.
    pub is_out_of_reach: bool,
    /// The proposer's page, written anew.
    pub notes: Option<String>,
    pub usd: f64,
}

impl Proposal {
    pub fn new(origin: Origin, hypothesis: &str, patch: Result<Patch, String>) -> Self {
        Self {
            origin,
            hypothesis: hypothesis.to_owned(),
            targets: Vec::new(),
            examples: Vec::new(),
            key: patch.as_ref().map(Patch::key).unwrap_or_default(),
            patch,
            is_out_of_reach: false,
            notes: None,
            usd: 0.0,
        }
    }
}

impl Training<'_> {
    /// Why the proposal could not be raced, if it could not.
    pub fn refusal(&self, proposal: &Proposal) -> Option<String> {
        let quoted = proposal.examples.len();
        match &proposal.patch {
            Err(_) if proposal.is_out_of_reach => None,
            Err(reason) => Some(reason.clone()),
            Ok(_) if quoted > 0 && self.cases.len() < MIN_CASES_LEFT + quoted => {
                Some("too few cases are left to spend one as an example".into())
            }
            Ok(patch) => self
                .guards
                .check(patch, self.current, &proposal.examples)
                .err(),
        }
    }

    /// Whether this run has tried the edit, or an earlier run has dropped it from this very version.
    pub fn was_tried(&self, key: &str) -> bool {
        let is_on_current = |earlier: &Iteration| earlier.base == history::base_of(self.current);
        self.iterations.iter().any(|iteration| iteration.key == key)
            || self
                .earlier
                .dropped()
                .any(|it| it.key == key && is_on_current(it))
    }

    /// The iteration that raced the same edit, on whichever version.
    pub fn earlier_race(&self, key: &str) -> Option<&Iteration> {
        let mut all = self.iterations.iter().chain(self.earlier.dropped());
        all.find(|iteration| iteration.key == key && iteration.outputs > 0)
    }
}
