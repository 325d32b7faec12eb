//! From results to verdicts. It calls no model, so `eval` and `join` share it.

use serde::Serialize;

use super::{Gate, Results};
use crate::eval::Scores;
use crate::stats::regression::{self, Bar, Change};
use crate::stats::{self, Estimate, Paired, Tally};

/// Scores are sums of fractions, so one that is exactly the minimum may come out a hair under it.
const ROUNDING: f64 = 1e-9;

#[derive(Serialize)]
pub struct Scored {
    pub name: String,
    pub pct: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    #[serde(flatten)]
    pub tally: Tally,
    /// The outputs that failed a check for being cut off, and those that were denied a tool.
    pub cut_off: usize,
    pub denied: usize,
    pub checks: Vec<CheckScore>,
    pub against: Option<Against>,
    pub without_skill: Option<Paired>,
    pub left_out: Vec<String>,
    /// The gates that it failed.
    pub failures: Vec<String>,
    /// Why there is no result to trust.
    pub error: Option<String>,
    #[serde(skip)]
    pub has_passed_gates: bool,
    /// With the further looks that were needed added to `now` and `earlier`.
    #[serde(skip)]
    pub results: Results,
}

#[derive(Serialize)]
pub struct CheckScore {
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Serialize)]
pub struct Against {
    #[serde(flatten)]
    pub paired: Paired,
    pub is_regression: bool,
    pub worse_cases: Vec<WorseCase>,
}

#[derive(Serialize)]
pub struct WorseCase {
    pub id: String,
    pub before: f64,
    pub after: f64,
}

pub fn judge(all: Vec<Results>, gate: &Gate) -> Vec<Scored> {
    let comparisons = all.iter().filter(|results| results.earlier.is_some());
    let bar = gate.bar(comparisons.count());
    all.into_iter()
        .map(|results| judge_one(results, gate, bar))
        .collect()
}

/// Whether more repeats would be wasted.
pub(super) fn is_settled(earlier: &Scores, now: &Scores, bar: Bar) -> bool {
    // One pass can have a few too many errors by chance, but not mostly errors.
    let is_hopeless = [earlier, now].iter().any(|sheet| {
        let tally = sheet.tally();
        tally.errors > tally.total / 3 || sheet.broken_grader().is_some()
    });
    is_hopeless || compare(earlier, now, bar).is_none_or(|change| change.is_settled)
}

fn compare(earlier: &Scores, now: &Scores, bar: Bar) -> Option<Change> {
    regression::compare(earlier.as_outputs(), now.as_outputs(), bar)
}

fn judge_one(mut results: Results, gate: &Gate, bar: Bar) -> Scored {
    add_needed_looks(&mut results, bar);
    let mut groups = std::mem::take(&mut results.groups);
    if groups.is_empty() {
        groups = (0..results.case_ids.len()).collect();
    }
    let now = &results.now;
    let score = stats::score(&stats::grouped(&now.grid, &groups));
    let against = against(&results, bar);
    let without_skill = results
        .without
        .as_ref()
        .and_then(|without| stats::paired_in_groups(&without.grid, &now.grid, &groups));

    let sheets = [now].into_iter().chain(&results.earlier);
    let doubt = sheets.chain(&results.without).find_map(Scores::doubt);
    let mut errors: Vec<String> = results.halt.clone().or(doubt).into_iter().collect();
    let mut failures = Vec::new();
    if errors.is_empty() {
        failures.extend(under_the_minimum(now.tally(), gate));
        failures.extend(
            against
                .as_ref()
                .and_then(|against| regression(against, gate)),
        );
    }
    if errors.is_empty() && failures.is_empty() {
        errors.extend(passes_only_untested(now, gate));
    }
    errors.extend(results.untested.iter().cloned());

    let checks = now.by_shared_check().map(|(name, tally)| CheckScore {
        name: name.clone(),
        tally,
    });
    Scored {
        name: results.name.clone(),
        pct: now.tally().pct(),
        low: score.map(|score| score.low),
        high: score.map(|score| score.high),
        tally: now.tally(),
        cut_off: now.cut_off.outputs,
        denied: now.denied.outputs,
        checks: checks.collect(),
        against,
        without_skill,
        left_out: results.left_out.clone(),
        has_passed_gates: gate.is_asked_for() && errors.is_empty() && failures.is_empty(),
        failures,
        error: (!errors.is_empty()).then(|| errors.join("; and ")),
        results,
    }
}

/// Shards bring every look. Taking only those that one command would have run gives its verdict.
fn add_needed_looks(results: &mut Results, bar: Bar) {
    let looks = std::mem::take(&mut results.retest);
    let Some(earlier) = &mut results.earlier else {
        return;
    };
    for [now, before] in looks.as_chunks().0 {
        if is_settled(earlier, &results.now, bar) {
            break;
        }
        results.now.absorb(now);
        earlier.absorb(before);
    }
}

fn against(results: &Results, bar: Bar) -> Option<Against> {
    let now = &results.now;
    if results.is_same {
        let paired = stats::paired(&now.grid, &now.grid)?;
        return Some(Against {
            paired: Paired {
                gain: Estimate::default(),
                ..paired
            },
            is_regression: false,
            worse_cases: Vec::new(),
        });
    }
    let change = compare(results.earlier.as_ref()?, now, bar)?;
    let worse_cases = change.worse_cases.iter().map(|worse| WorseCase {
        id: results.case_ids[worse.case].clone(),
        before: worse.before,
        after: worse.after,
    });
    Some(Against {
        paired: change.paired,
        is_regression: change.is_regression,
        worse_cases: worse_cases.collect(),
    })
}

fn under_the_minimum(tally: Tally, gate: &Gate) -> Option<String> {
    let score = tally.pct()?;
    let minimum = gate.min_score?;
    // Rounded down, so that it never reads as equal to the minimum.
    let shown = (10.0 * score + ROUNDING).floor() / 10.0;
    (score < minimum - ROUNDING)
        .then(|| format!("the score of {shown:.1} is under the minimum of {minimum}"))
}

fn regression(against: &Against, gate: &Gate) -> Option<String> {
    let revision = gate.against.as_ref()?;
    against.is_regression.then(|| {
        format!(
            "it scores {:.1} points below {revision}, more than the tolerance of {}",
            -against.paired.gain.value, gate.tolerance
        )
    })
}

/// Why a result that fails no gate is still no pass.
fn passes_only_untested(now: &Scores, gate: &Gate) -> Option<String> {
    let tally = now.tally();
    if gate.against.is_some() && tally.passed == 0 {
        return Some(
            "it passes no check at all, so no loss could show; mend the suite or the skill".into(),
        );
    }
    let minimum = gate.min_score?;
    let at_worst = 100.0 * tally.passed as f64 / tally.runs() as f64;
    (at_worst < minimum - ROUNDING).then(|| {
        format!(
            "it reaches the minimum of {minimum} only if the {} of {} checks that gave an error \
             are left out. The first: {}",
            tally.errors,
            tally.runs(),
            now.first_error.as_deref().unwrap_or_default()
        )
    })
}
