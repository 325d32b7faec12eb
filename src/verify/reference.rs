//! The results that later verifications are held against. They are kept for each check of each
//! case, so that a change to the suite takes the past only from what it changed.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::eval::Evaluator;
use crate::hash;
use crate::stats::{Grid, Tally};
use crate::store::{Kind, Store};
use crate::suite::{Case, Check, Method, variables};

/// The first few results under the same text are the reference, so that a slow slide shows too.
const REFERENCE_RUNS: usize = 3;

/// This is part of the store's format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reference {
    /// The hash of the skill that gave the results.
    pub skill: String,
    cells: HashMap<String, Tally>,
    /// Format 1 kept whole cases, by their fingerprints.
    #[serde(skip_serializing)]
    cases: HashMap<String, Vec<Tally>>,
}

impl Reference {
    /// Empty before the first verification.
    pub fn load(store: &Store, evaluator: &Evaluator) -> Result<Self> {
        for job in store.jobs_of(&evaluator.skill.key(), Some(Kind::Verify))? {
            if let Some(mut reference) = store.state::<Self>(job.id)? {
                reference.split_whole_cases(evaluator);
                return Ok(reference);
            }
        }
        Ok(Self::default())
    }

    /// An empty one, for the skill with this hash.
    pub fn for_skill(hash: &str) -> Self {
        Self {
            skill: hash.to_owned(),
            ..Self::default()
        }
    }

    fn split_whole_cases(&mut self, evaluator: &Evaluator) {
        if self.cases.is_empty() {
            return;
        }
        for case in &evaluator.suite.cases {
            let Some(row) = self.cases.get(&evaluator.suite.fingerprint_of(case)) else {
                continue;
            };
            for (check, &tally) in evaluator.suite.checks_of(case).zip(row) {
                self.cells.insert(key(evaluator, case, check), tally);
            }
        }
    }

    /// The past of these cases. A check that has none has no results.
    pub fn grid(&self, evaluator: &Evaluator, cases: &[usize]) -> Grid {
        let mut grid = vec![Vec::new(); evaluator.suite.cases.len()];
        for &place in cases {
            let case = &evaluator.suite.cases[place];
            for check in evaluator.suite.checks_of(case) {
                let past = self.cells.get(&key(evaluator, case, check));
                grid[place].push(past.copied().unwrap_or_default());
            }
        }
        grid
    }

    /// Adds one pass to the checks that have no past yet, and with `deepens` to those with little.
    pub fn add(&mut self, evaluator: &Evaluator, pass: &Grid, deepens: bool) {
        let wanted = if deepens { REFERENCE_RUNS } else { 1 };
        for (case, row) in evaluator.suite.cases.iter().zip(pass) {
            for (check, new) in evaluator.suite.checks_of(case).zip(row) {
                let past = self.cells.entry(key(evaluator, case, check)).or_default();
                if past.total < wanted {
                    past.passed += new.passed;
                    past.total += new.total;
                }
            }
        }
    }
}

/// Changes with whatever this check's result on this case depends on, and with nothing else.
fn key(evaluator: &Evaluator, case: &Case, check: &Check) -> String {
    let tests = check.spec.tests().to_string();
    let mut names = variables::named_in(&tests);
    if matches!(check.method, Method::Judge(_)) {
        names.extend(["expected", "good_answer"]);
    }
    let subject = &evaluator.subject;
    let graders = subject.graders.fingerprint_of(check, &subject.snapshot);
    let case_key = case.key();
    let mut parts = vec![case_key.as_str(), &tests, &graders];
    for name in names {
        parts.push(case.variable(name).unwrap_or_default());
    }
    hash::hex(parts)
}
