//! Puts training cases, with their expected answers, into the skill as worked examples.

use futures_util::FutureExt;
use futures_util::future::ok;

use super::proposal::{PoolCase, Proposal, Proposed, Proposer, Training};
use crate::optimize::edit::Edit;
use crate::optimize::record::Origin;
use crate::text;

const MAX_EXAMPLES_AN_EDIT: usize = 3;
const MAX_EDITS: usize = 2;

pub struct Examples;

impl Proposer for Examples {
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a> {
        ok(next(training)).boxed_local()
    }
}

/// As many examples as the guards allow.
fn next(training: &Training) -> Option<Proposal> {
    let made: Vec<_> = training
        .iterations
        .iter()
        .filter(|it| it.source == Origin::Examples)
        .collect();
    if made.len() >= MAX_EDITS {
        return None;
    }
    let mut cases: Vec<&PoolCase> = training.cases.iter().collect();
    cases.retain(|it| it.case.expected().is_some() && it.case.files.is_empty());
    cases.retain(|it| {
        made.iter()
            .all(|iteration| !iteration.examples.contains(&it.place))
    });
    // Failing cases first, since their answers have the most to teach.
    cases.sort_by_key(|it| {
        training
            .failures
            .iter()
            .all(|failure| failure.id != it.case.id)
    });
    let counts = (1..=cases.len().min(MAX_EXAMPLES_AN_EDIT)).rev();
    let mut proposals = counts.map(|count| showing(&cases[..count], training));
    proposals.find(|it| training.refusal(it).is_none() && !training.was_tried(&it.key))
}

fn showing(cases: &[&PoolCase], training: &Training) -> Proposal {
    let mut edit = Edit::default();
    for PoolCase { case, .. } in cases {
        let answer = case.expected().unwrap_or_default();
        edit.text += &format!("\nUser: {}\nAssistant: {answer}\n", case.input);
    }
    let examples = text::plural(cases.len(), "worked example");
    let hypothesis = format!("Showing {examples} will teach the form of a good answer");
    let patch = training.guards.patch_of(&[edit], training.current);
    Proposal {
        examples: cases.iter().map(|it| it.place).collect(),
        ..Proposal::new(Origin::Examples, &hypothesis, patch)
    }
}
