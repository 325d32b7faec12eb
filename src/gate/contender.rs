//! Measures one skill for the gate, with as many repeats as its verdict needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Gate, Results};
use crate::eval::{Evaluator, Lab, Measurement, Rollout, Subject, Version, some_names};
use crate::gate::shards::Part;
use crate::hash;
use crate::model::Halt;
use crate::model::budget::Account;
use crate::stats::regression::{self, Bar};
use crate::store::{Kind, Summary};
use crate::text;
use crate::text::plural;
use crate::workspace::past::Past;

pub struct Contender {
    pub evaluator: Evaluator,
    now: Version,
    earlier: Option<Version>,
    /// The files that either version refers to, and that have changed.
    changed: BTreeSet<PathBuf>,
}

impl Contender {
    /// Finds the earlier version before anything is spent.
    pub fn new(evaluator: Evaluator, against: Option<&Past>) -> Result<Self> {
        let mut contender = Self {
            now: evaluator.working_copy(),
            evaluator,
            earlier: None,
            changed: BTreeSet::new(),
        };
        if let Some(past) = against {
            contender.earlier = contender.evaluator.version_in(past)?;
            contender.changed = contender.changed_files(past)?;
        }
        Ok(contender)
    }

    fn changed_files(&self, past: &Past) -> Result<BTreeSet<PathBuf>> {
        let mut changed = BTreeSet::new();
        let Some(then) = self.earlier.as_ref().and_then(Version::snapshot) else {
            return Ok(changed);
        };
        let today = &self.evaluator.subject.snapshot;
        let history = past.of(&self.evaluator.skill.named_dir)?;
        for name in today.referred_changes(then) {
            let has_changed = match (today.referred.get(&name), then.referred.get(&name)) {
                (Some(file), None) | (None, Some(file)) => {
                    !history.changes_at(&file.real)?.is_empty()
                }
                _ => true,
            };
            if has_changed {
                changed.insert(name);
            }
        }
        Ok(changed)
    }

    /// The version to run beside today's. A model that is given the same skill cannot have
    /// regressed, so that is neither paid for nor left to chance.
    pub fn rival(&self) -> Option<&Version> {
        let earlier = self.earlier.as_ref()?;
        self.evaluator
            .can_tell_apart(earlier, &self.now)
            .then_some(earlier)
    }

    pub async fn measure(
        &self,
        lab: &Lab,
        gate: &Gate,
        bar: Bar,
        part: Option<Part>,
    ) -> Result<Results> {
        let account = lab.start_job(Kind::Eval, &self.evaluator.skill)?;
        let none = Version::none();
        let mut versions = vec![&self.now];
        versions.extend(self.rival());
        versions.extend(gate.without_skill.then_some(&none));
        let cases: Vec<usize> = (0..self.evaluator.suite.cases.len())
            .filter(|&case| part.is_none_or(|part| part.holds(case)))
            .collect();
        let first_look = Measurement {
            stage: "eval",
            versions: &versions,
            cases: &cases,
            repeats: 0..gate.repeats,
        };

        let mut results = self.describe(gate);
        let keep_reason = |rollout: &Rollout| {
            if rollout.version == self.now.label {
                note_reason(&mut results.reasons, rollout);
            }
        };
        let measured = self
            .evaluator
            .measure(lab, &account, &first_look, keep_reason)
            .await;
        let mut sheets = measured.sheets;
        if gate.without_skill {
            results.without = sheets.pop();
        }
        results.now = sheets.remove(0);
        results.earlier = sheets.pop();
        let mut halt = measured.halt;
        if halt.is_none() {
            // A shard cannot know whether the whole is in doubt, so it has every look ready.
            let bar = part.is_none().then_some(bar);
            let looks = self.look_again(lab, &account, &first_look, bar, &mut results);
            halt = looks.await.err();
        }
        results.halt = match halt {
            Some(Halt::Broken(error)) => return Err(error),
            Some(halt) => Some(anyhow::Error::from(halt).to_string()),
            None => None,
        };
        lab.store
            .finish_job(account.job, &summary(&results, part.is_none()))?;
        account.close();
        Ok(results)
    }

    /// Doubles the repeats of both versions until `bar` settles it, or no look is left.
    async fn look_again(
        &self,
        lab: &Lab,
        account: &Account,
        first_look: &Measurement<'_>,
        bar: Option<Bar>,
        results: &mut Results,
    ) -> Result<(), Halt> {
        let Some(mut earlier) = results.earlier.clone() else {
            return Ok(());
        };
        let mut now = results.now.clone();
        let first_passes = first_look.repeats.end;
        let mut passes = first_passes;
        while let Some(next) = regression::next_look(passes, first_passes, results.case_ids.len()) {
            if bar.is_some_and(|bar| super::verdict::is_settled(&earlier, &now, bar)) {
                break;
            }
            let look = Measurement {
                stage: "retest",
                versions: &first_look.versions[..2],
                cases: first_look.cases,
                repeats: passes..next,
            };
            let measured = self.evaluator.measure(lab, account, &look, |_| {}).await;
            now.absorb(&measured.sheets[0]);
            earlier.absorb(&measured.sheets[1]);
            results.retest.extend(measured.sheets);
            if let Some(halt) = measured.halt {
                return Err(halt);
            }
            passes = next;
        }
        Ok(())
    }

    /// All that is known before any call.
    fn describe(&self, gate: &Gate) -> Results {
        let evaluator = &self.evaluator;
        let suite = &evaluator.suite;
        let mut untested = Vec::new();
        if suite.lost_assertions > 0 && gate.is_asked_for() {
            let all = suite.lost_assertions + suite.all_checks().count();
            untested.push(format!(
                "{} of {} of {} cannot be run here, and were left out; write them as checks, or \
                 remove them",
                suite.lost_assertions,
                plural(all, "assertion"),
                text::shell_path(&suite.path)
            ));
        }
        untested.extend(self.changes_that_reach_nothing());

        let sampling = &evaluator.model.sampling;
        let judge = evaluator.judge.as_ref().map(|judge| &judge.name);
        let mut conditions = vec![
            evaluator.suite_hash.clone(),
            format!("{} {judge:?}", evaluator.model.name),
            format!("{:?} {}", sampling.temperature, sampling.max_tokens),
        ];
        conditions.extend(Some(evaluator.tuning()).filter(|tuning| !tuning.is_empty()));
        for version in [&self.now].into_iter().chain(&self.earlier) {
            conditions.push(evaluator.hash_of(version).clone());
        }
        Results {
            name: evaluator.skill.name.clone(),
            conditions: hash::hex(conditions),
            case_ids: suite.cases.iter().map(|case| case.id.clone()).collect(),
            groups: suite.groups().to_vec(),
            is_same: self.earlier.is_some() && self.rival().is_none(),
            left_out: suite.left_out.clone(),
            untested,
            ..Results::default()
        }
    }

    /// The changed files that the skill refers to, but that neither the model nor a check gets.
    fn changes_that_reach_nothing(&self) -> Vec<String> {
        let Some(earlier) = &self.earlier else {
            return Vec::new();
        };
        // A file counts as it is today. One that the skill has let go of counts as it was.
        let referred_today = &self.evaluator.subject.snapshot.referred;
        let (kept, dropped): (Vec<_>, Vec<_>) = self
            .changed
            .iter()
            .partition(|name| referred_today.contains_key(*name));
        let mut by_reason: BTreeMap<&str, Vec<&Path>> = BTreeMap::new();
        for (version, names) in [(&self.now, kept), (earlier, dropped)] {
            let subject = &self.evaluator.subject;
            let given = subject.given(version);
            let read_by_checks = subject.read_by_checks(&self.evaluator.suite, version);
            for name in names {
                if !given.contains(name.as_path()) && !read_by_checks.contains(name) {
                    let reason = Subject::why_not_given(version, name);
                    by_reason.entry(reason).or_default().push(name);
                }
            }
        }
        let message = |(reason, names): (&str, Vec<&Path>)| {
            format!(
                "the skill refers to {}, which changed since {} but never reached the model: {} \
                 {reason}. Link text from SKILL.md inside the skill's folder, or gate with an \
                 agent as the model",
                some_names(names.iter().copied()),
                earlier.label,
                if names.len() > 1 { "each" } else { "it" }
            )
        };
        by_reason.into_iter().map(message).collect()
    }
}

fn note_reason(reasons: &mut BTreeMap<usize, String>, rollout: &Rollout) {
    let lines: Vec<String> = rollout
        .grades
        .iter()
        .filter(|grade| grade.passed != Some(true))
        .map(|grade| format!("{}: {}", grade.check, text::one_line(&grade.reason, 300)))
        .collect();
    if !lines.is_empty() {
        reasons.entry(rollout.case).or_insert(lines.join("\n"));
    }
}

fn summary(results: &Results, is_whole: bool) -> Summary {
    let mut now = results.now.clone();
    for more in results.retest.iter().step_by(2) {
        now.absorb(more);
    }
    let sheets = [&results.now].into_iter().chain(&results.earlier);
    let sheets = sheets.chain(&results.retest).chain(&results.without);
    let is_trusted = is_whole && results.halt.is_none() && now.doubt().is_none();
    Summary {
        score: if is_trusted { now.tally().pct() } else { None },
        outputs: sheets.map(|sheet| sheet.outputs).sum(),
        ..Summary::default()
    }
}
