//! Where the next edit comes from, and the guards that it must pass before any money is spent on it.

use super::copying::Original;
use super::edit::{Change, Edit, Op};
use super::search::Search;
use super::{guards, paragraphs};
use crate::eval::{Linked, Rollout};
use crate::hash;
use crate::model::Halt;
use crate::race::Aim;
use crate::settings::Source;
use crate::skill::Document;
use crate::text;
use crate::words;

const EXAMPLES_AN_EDIT: usize = 3;
const EXAMPLE_EDITS: usize = 2;
const MIN_CASES_LEFT: usize = 3;

pub struct Candidate {
    pub source: &'static str,
    pub hypothesis: String,
    pub key: String,
    /// The edit, or why the guards refused it.
    pub change: Result<Change, String>,
    pub aim: Aim,
    pub examples: Vec<usize>,
    pub proposal_usd: f64,
}

impl Search<'_> {
    /// `None` when every source has run dry.
    pub async fn next_candidate(&mut self, failures: Vec<i64>) -> Result<Option<Candidate>, Halt> {
        if self.options.rewrite_first && self.iterations.len() == 1 {
            return self.propose(failures, true).await.map(Some);
        }
        for source in self.sources.clone() {
            let candidate = match source {
                Source::Ideas => self.next_idea(),
                Source::Examples => self.next_examples(&failures)?,
                Source::Deletions => self.next_deletion(),
                Source::Proposer if self.proposers.is_empty() => None,
                Source::Proposer => Some(self.propose(failures.clone(), false).await?),
            };
            if candidate.is_some() {
                return Ok(candidate);
            }
        }
        Ok(None)
    }

    pub fn most_chars(&self) -> usize {
        (Document::split(&self.run.snapshot).body.chars().count() as f64 * self.bounds.max_growth)
            as usize
    }

    /// Puts an edit through the guards. `examples` are the cases, by their place in the pool, that it may quote.
    pub fn candidate(
        &self,
        source: &'static str,
        hypothesis: &str,
        change: Result<Change, String>,
        targets: &[String],
        examples: Vec<usize>,
    ) -> Candidate {
        let (names, key) = (
            self.check_names(),
            change.as_ref().map(Change::key).unwrap_or_default(),
        );
        let is_own = |target: &&String| {
            self.evaluator
                .suite
                .all_checks()
                .any(|check| check.name == **target)
        };
        let place = |target: &String| {
            names
                .iter()
                .position(|name| name == target)
                .or(Some(target).filter(is_own).map(|_| names.len() - 1))
        };
        let mut aim = Aim {
            targets: targets.iter().filter_map(place).collect(),
            is_on_all_cases: self.run.sealed.is_empty(),
            ..Aim::default()
        };
        aim.targets.sort_unstable();
        aim.targets.dedup();
        let change = change.and_then(|change| {
            let edited = change.guarded(&self.text, self.most_chars())?;
            self.refuse_copying(&change, &examples)?;
            self.refuse_wording(&change, &edited)?;
            let linked_tokens = self.newly_linked_tokens(&change, &edited)?;
            let is_shorter = edited.len() < self.text.len() && linked_tokens == 0;
            let protection = self.lost_protection(&edited);
            match (self.options.prune, protection) {
                (true, _) if !is_shorter => {
                    return Err("with --prune every edit must make the skill shorter".into());
                }
                (true, Some(what)) => {
                    return Err(format!(
                        "it removes {what}, which the cases cannot show to be useless"
                    ));
                }
                _ => {}
            }
            // What the cases do not exercise can go only by a gain, as an addition would come in.
            aim.is_deletion = (self.options.prune || change.only_removes()) && protection.is_none();
            aim.tokens = change.tokens() + linked_tokens;
            Ok(change)
        });
        Candidate {
            source,
            hypothesis: hypothesis.into(),
            key,
            change,
            aim,
            examples,
            proposal_usd: 0.0,
        }
    }

    fn refuse_wording(&self, change: &Change, edited: &str) -> Result<(), String> {
        // Whole lines, so that an edit in the middle of a placeholder or a sentence counts too.
        let lines = Change::between(&self.text, edited);
        if let Some(placeholder) = guards::lost_placeholder(&lines.removed, &self.text, edited) {
            return Err(format!(
                "it removes {placeholder}, which an agent fills in and no score can speak for"
            ));
        }
        if self.evaluator.judge.is_some()
            && !change.only_removes()
            && let Some(line) = guards::addressed_to_the_judge(&lines.added, &self.run.snapshot)
        {
            return Err(format!(
                "\"{}\" speaks to whoever grades the answer; improve the answer itself",
                text::one_line(line, 120)
            ));
        }
        Ok(())
    }

    /// A new link puts a whole file in a chat model's prompt, which is growth like any other.
    fn newly_linked_tokens(&self, change: &Change, edited: &str) -> Result<i64, String> {
        if self.evaluator.subject.gets_folder || change.only_removes() {
            return Ok(0);
        }
        let snapshot = &self.evaluator.subject.snapshot;
        let linked = |text: &str| Linked::by(Document::split(text).body, snapshot).text;
        let after = linked(edited);
        if after.is_empty() {
            return Ok(0);
        }
        let added = words::tokens(&after).saturating_sub(words::tokens(&linked(&self.text)));
        if added == 0 {
            return Ok(0);
        }
        let at_first = linked(&self.run.snapshot).chars().count();
        let size = Document::split(edited).body.chars().count()
            + after.chars().count().saturating_sub(at_first);
        if size > self.most_chars() {
            return Err(format!(
                "with the files that it newly links, the body would have {size} characters, and \
                 the growth limit is {}",
                self.most_chars()
            ));
        }
        Ok(added as i64)
    }

    fn refuse_copying(&self, change: &Change, examples: &[usize]) -> Result<(), String> {
        if !examples.is_empty() && self.evidence.cases().count() < MIN_CASES_LEFT + examples.len() {
            return Err("too few cases are left to spend one as an example".into());
        }
        let is_declared = |original| {
            examples
                .iter()
                .any(|&place| original == Original::Case(self.run.train[place]))
        };
        match self
            .memory
            .wordings
            .copied(&change.added, &self.text, is_declared)
        {
            Some((words, Original::Question)) => Err(format!(
                "\"{words}\" copies a judge's question; state the requirement in the skill's own words"
            )),
            Some((words, Original::Case(_))) => Err(format!(
                "\"{words}\" copies a case's input or answer; state the general rule"
            )),
            None => Ok(()),
        }
    }

    fn lost_protection(&self, edited: &str) -> Option<&'static str> {
        let lost = paragraphs::of(Document::split(&self.text).body)
            .into_iter()
            .filter(|paragraph| edited.len() < self.text.len() && !edited.contains(paragraph.text));
        lost.filter_map(|paragraph| paragraph.protection(&self.memory.topics, &self.text))
            .next()
    }

    fn next_idea(&self) -> Option<Candidate> {
        self.ideas.iter().find_map(|idea| {
            let edit = idea.edit();
            let key = hash::hex([&edit.find, &edit.text]);
            let plain = self.text.replace("\r\n", "\n");
            let is_made = if edit.op == Op::Insert {
                plain.contains(edit.text.trim())
            } else {
                !plain.contains(&edit.find) && plain.contains(edit.text.trim())
            };
            let is_new = !is_made && self.earlier_try(&key, false).is_none();
            is_new.then(|| Candidate {
                key,
                ..self.candidate(
                    "idea",
                    &idea.hypothesis,
                    edit.locate(&self.text),
                    &idea.targets,
                    Vec::new(),
                )
            })
        })
    }

    /// Failing cases first, since their answers have the most to teach.
    fn next_examples(&self, failures: &[i64]) -> anyhow::Result<Option<Candidate>> {
        let made: Vec<_> = self
            .iterations
            .iter()
            .filter(|iteration| iteration.source == "examples")
            .collect();
        let failing: Vec<Option<Rollout>> = failures
            .iter()
            .map(|&id| self.lab.store.rollout(id))
            .collect::<anyhow::Result<_>>()?;
        let case = |place: usize| &self.evaluator.suite.cases[self.run.train[place]];
        let is_unused = |place: &usize| {
            case(*place).files.is_empty()
                && made
                    .iter()
                    .all(|iteration| !iteration.examples.contains(place))
        };
        let mut places: Vec<usize> = self
            .evidence
            .cases()
            .filter(|&place| case(place).expected().is_some())
            .filter(is_unused)
            .collect();
        places.sort_by_key(|&place| {
            !failing
                .iter()
                .flatten()
                .any(|rollout| rollout.case == self.run.train[place])
        });
        let with = |count: usize| {
            let examples = places[..count].to_vec();
            let text: String = examples
                .iter()
                .map(|&place| {
                    format!(
                        "\nUser: {}\nAssistant: {}\n",
                        case(place).input,
                        case(place).expected().unwrap_or_default()
                    )
                })
                .collect();
            let change = Edit {
                op: Op::Insert,
                find: String::new(),
                text,
            }
            .locate(&self.text);
            self.candidate(
                "examples",
                &format!(
                    "Showing {} will teach the form of a good answer",
                    text::plural(count, "worked example")
                ),
                change,
                &[],
                examples,
            )
        };
        let counts = (1..=places.len().min(EXAMPLES_AN_EDIT))
            .rev()
            .filter(|_| made.len() < EXAMPLE_EDITS);
        Ok(counts.map(with).find(|candidate| {
            candidate.change.is_ok() && self.earlier_try(&candidate.key, false).is_none()
        }))
    }

    /// The longest paragraph first, of those that the run began with.
    fn next_deletion(&self) -> Option<Candidate> {
        let mut paragraphs = paragraphs::of(Document::split(&self.text).body);
        paragraphs.sort_by_key(|paragraph| std::cmp::Reverse(paragraph.text.len()));
        let open = paragraphs.into_iter().filter(|paragraph| {
            self.run.first.contains(paragraph.text)
                && paragraph
                    .protection(&self.memory.topics, &self.text)
                    .is_none()
        });
        let untried = open.filter_map(|paragraph| {
            let change = Edit {
                op: Op::Delete,
                find: paragraph.text.into(),
                text: String::new(),
            }
            .locate(&self.text)
            .ok()?;
            let hypothesis = format!(
                "The skill does as well without \"{}\"",
                text::one_line(paragraph.text, 80)
            );
            self.earlier_try(&change.key(), false)
                .is_none()
                .then(|| self.candidate("deletion", &hypothesis, Ok(change), &[], Vec::new()))
        });
        untried
            .into_iter()
            .find(|candidate| candidate.change.is_ok())
    }
}
