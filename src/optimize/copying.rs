//! Finds wording that an edit took from the evals, which would raise the score and not the skill.

use std::collections::{HashMap, HashSet};

use crate::suite::{Method, Suite};
use crate::words;

/// This many words in a row are no coincidence.
const RUN: usize = 6;
/// A shorter text is matched whole, unless it is so short that it is only a label or a term.
const SHORTEST_WHOLE: usize = 4;
/// Wording that more cases share is the task's format, which a skill may well state.
const MAX_CASES_SHARING: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Original {
    /// By its place in the suite.
    Case(usize),
    /// That of a judge's check which all cases share.
    Question,
}

/// Each run of words in a suite, with where it stands.
#[derive(Default)]
pub struct Wordings(HashMap<String, Vec<Original>>);

impl Wordings {
    pub fn of(suite: &Suite, cases: impl Iterator<Item = usize>) -> Self {
        let mut wordings = Self::default();
        for index in cases {
            let case = &suite.cases[index];
            wordings.add(&case.input, Original::Case(index));
            for value in case.variables.values() {
                wordings.add(value, Original::Case(index));
            }
            for check in &case.checks {
                // A question about one case may hold its answer.
                let spec = &check.spec;
                for answer in spec.contains.iter().chain(&spec.equals).chain(&spec.judge) {
                    wordings.add(answer, Original::Case(index));
                }
            }
        }
        for check in &suite.checks {
            if let Method::Judge(question) = &check.method {
                wordings.add(question, Original::Question);
            }
        }
        wordings.0.retain(|_, originals| {
            originals.contains(&Original::Question) || originals.len() <= MAX_CASES_SHARING
        });
        wordings
    }

    fn add(&mut self, text: &str, original: Original) {
        let words = words::split(text);
        for run in words.windows(words.len().clamp(SHORTEST_WHOLE, RUN)) {
            let originals = self.0.entry(run.join(" ")).or_default();
            if !originals.contains(&original) {
                originals.push(original);
            }
        }
    }

    /// The first wording in `added` that is copied, not `allowed`, and not in `skill` already.
    pub fn copied(
        &self,
        added: &str,
        skill: &str,
        allowed: impl Fn(Original) -> bool,
    ) -> Option<String> {
        let mut copies = Vec::new();
        for words in runs(added) {
            if let Some(originals) = self.0.get(&words)
                && !originals.iter().copied().any(&allowed)
            {
                copies.push(words);
            }
        }
        // The skill may be large, so it is split only if it has to be.
        if copies.is_empty() {
            return None;
        }
        let own: HashSet<String> = runs(skill).into_iter().collect();
        copies.into_iter().find(|copy| !own.contains(copy))
    }
}

/// Every run of words that could be a copy, the longest first.
fn runs(text: &str) -> Vec<String> {
    let words = words::split(text);
    let mut runs = Vec::new();
    for length in (SHORTEST_WHOLE..=RUN).rev() {
        runs.extend(words.windows(length).map(|run| run.join(" ")));
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_found_unless_it_is_allowed_or_was_there() {
        let mut wordings = Wordings::default();
        wordings.add(
            "My kettle leaks from the lid since Monday",
            Original::Case(3),
        );
        let added = "If a KETTLE leaks, from the lid since monday...";
        let copy = wordings.copied(added, "", |_| false).unwrap();
        assert_eq!(copy, "kettle leaks from the lid since");
        assert_eq!(wordings.copied(added, "", |_| true), None);
        assert_eq!(wordings.copied(added, added, |_| false), None);
        assert_eq!(
            wordings.copied("A kettle leaks from the lid", "", |_| false),
            None
        );
    }
}
