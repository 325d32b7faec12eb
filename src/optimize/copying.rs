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

#[derive(Clone, Copy, PartialEq)]
pub enum Original {
    Case(usize),
    Question,
}

#[derive(Default)]
pub struct Wordings(HashMap<String, Vec<Original>>);

impl Wordings {
    pub fn of(suite: &Suite, cases: impl Iterator<Item = usize>) -> Self {
        let mut wordings: HashMap<String, Vec<Original>> = HashMap::new();
        let mut add = |text: &str, original: Original| {
            let words = words::split(text);
            for run in words.windows(words.len().clamp(SHORTEST_WHOLE, RUN)) {
                let originals = wordings.entry(run.join(" ")).or_default();
                originals.extend((!originals.contains(&original)).then_some(original));
            }
        };
        for index in cases {
            let case = &suite.cases[index];
            let answers = case
                .checks
                .iter()
                .flat_map(|check| [&check.spec.contains, &check.spec.equals])
                .flatten();
            [&case.input]
                .into_iter()
                .chain(case.variables.values())
                .chain(answers)
                .for_each(|text| add(text, Original::Case(index)));
            for check in suite.checks_of(case) {
                if let Method::Judge(question) = &check.method {
                    add(question, Original::Question);
                }
            }
        }
        wordings.retain(|_, originals| {
            originals.contains(&Original::Question) || originals.len() <= MAX_CASES_SHARING
        });
        Self(wordings)
    }

    /// The first copied wording in `added` that `skill` does not hold already, and that is not `allowed`.
    pub fn copied(
        &self,
        added: &str,
        skill: &str,
        allowed: impl Fn(Original) -> bool,
    ) -> Option<(String, Original)> {
        let words = words::split(added);
        let runs = (SHORTEST_WHOLE..=RUN)
            .rev()
            .flat_map(|length| words.windows(length))
            .map(|run| run.join(" "));
        let found: Vec<_> = runs
            .filter_map(|run| self.0.get_key_value(&run))
            .filter(|(_, originals)| !originals.iter().any(|&original| allowed(original)))
            .collect();
        let own = if found.is_empty() {
            Vec::new()
        } else {
            words::split(skill)
        };
        let own: HashSet<String> = (SHORTEST_WHOLE..=RUN)
            .flat_map(|length| own.windows(length))
            .map(|run| run.join(" "))
            .collect();
        found
            .into_iter()
            .find(|(run, _)| !own.contains(*run))
            .map(|(run, originals)| (run.clone(), originals[0]))
    }
}
