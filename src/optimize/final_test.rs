//! The end of a run: the first and the last version on the sealed cases. Only this is reported as
//! the gain.

use std::collections::HashSet;

use anyhow::Result;

use super::baseline::is_quoted_in_skill;
use super::pacing::Pacing;
use super::record::{Stop, StoredRun, Verdict};
use super::sampler::{Sampler, Stage};
use crate::error::NoResult;
use crate::eval::{Evaluator, Rollout, RolloutRequest, Scores, Version};
use crate::model::Halt;
use crate::model::budget::Limit;
use crate::race::FinalTest;
use crate::stats::{Estimate, Paired};

/// The labels of the two versions, by which their rollouts are stored.
pub const FIRST: &str = "first";
pub const LAST: &str = "last";

/// Prices vary, so one pass over the cases is sized to fit in this share of the money left.
const FIRST_PASS_SHARE: f64 = 0.9;
/// With less than this share of the planned test in reach, the test waits for more room.
const MIN_SHARE_OF_PLAN: f64 = 0.5;
const UNFINISHED: &str = "the final test has no result; the same command resumes it";

pub struct FinalResults {
    first: Scores,
    /// `None` if no edit was kept.
    last: Option<Scores>,
    /// Not stored yet.
    pub rollouts: Vec<Rollout>,
}

/// With no sealed cases, the training cases stand in, less those that the skill now quotes.
pub fn cases(stored: &StoredRun, evaluator: &Evaluator, last: &Version) -> Vec<usize> {
    let run = &stored.run;
    let examples = stored.kept().flat_map(|kept| &kept.examples);
    let quoted: Vec<usize> = examples.map(|&place| run.train[place]).collect();
    let mut cases = if run.sealed.is_empty() {
        run.train.clone()
    } else {
        run.sealed.clone()
    };
    cases.retain(|case| !quoted.contains(case));
    cases.retain(|&case| !is_quoted_in_skill(&evaluator.suite.cases[case], last));
    cases
}

/// The largest useful test on up to `cases` cases.
pub fn size(pacing: &Pacing, searched: usize, cases: usize, repeats: bool) -> FinalTest {
    let capacity = pacing.capacity();
    let mut room = capacity.rollouts;
    if room < MIN_SHARE_OF_PLAN * pacing.reserve {
        room = pacing.reserve;
    }
    let within = |room, cases| FinalTest::after(searched as f64, room, cases, repeats);
    let mut size = within(room, cases);
    if capacity.limit == Stop::Budget {
        size.cases = within(FIRST_PASS_SHARE * room, cases).cases;
        size.rollouts = within(room, size.cases).rollouts;
    }
    size
}

/// Runs the first version and, if it differs, the last, in turns.
pub async fn run(
    sampler: &mut Sampler<'_>,
    versions: &[Version],
    cases: &[usize],
    size: FinalTest,
    iteration: usize,
) -> Result<FinalResults> {
    let mut requests = Vec::new();
    for turn in 0..size.rollouts {
        requests.extend(versions.iter().map(|version| RolloutRequest {
            version,
            case: cases[turn % size.cases],
            repeat: turn / size.cases,
            given: None,
        }));
    }
    let round = sampler.run(Stage::Final.of(iteration), requests).await?;
    let mut rollouts = round.results;
    if let Some(limit) = round.limit {
        // The outputs that came back first are no fair sample. Only whole passes are, and only
        // money may end the test after one: its further passes just use up what is left.
        let passes = whole_passes(&rollouts, size.cases * versions.len());
        if passes == 0 || !matches!(limit, Limit::Budget { .. }) {
            return Err(anyhow::Error::from(Halt::Limit(limit)).context(UNFINISHED));
        }
        rollouts.retain(|rollout| rollout.repeat < passes);
    }

    let suite = &sampler.evaluator.suite;
    let scores_of = |version: &Version| {
        let mut scores = Scores::new(&version.label, suite);
        for rollout in rollouts.iter().filter(|it| it.version == version.label) {
            scores.add(rollout, suite);
        }
        scores
    };
    let first = scores_of(&versions[0]);
    let last = versions.get(1).map(scores_of);
    if let Some(doubt) = doubt_in(&first) {
        return Err(anyhow::Error::from(NoResult(doubt)).context(UNFINISHED));
    }
    Ok(FinalResults {
        first,
        last,
        rollouts,
    })
}

impl FinalResults {
    pub fn test(&self, evaluator: &Evaluator) -> Paired {
        let last = self.last.as_ref().unwrap_or(&self.first);
        let mut test = evaluator.paired(&self.first, last).unwrap_or_default();
        if self.last.is_none() {
            test.gain = Estimate::default();
        }
        test
    }

    pub fn verdict(&self, evaluator: &Evaluator, is_sealed: bool) -> Verdict {
        let Some(last) = &self.last else {
            return Verdict::Unchanged;
        };
        let gain = self.test(evaluator).gain;
        if gain.high < 0.0 {
            return Verdict::Worse;
        }
        // A provider's bad minute under the first version must not be what proves a gain.
        let mut answered = self.first.clone();
        for cell in answered.grid.iter_mut().flatten() {
            cell.errors = 0;
        }
        let strict = evaluator.paired(&answered, last).unwrap_or_default();
        if is_sealed && gain.low > 0.0 && strict.gain.low > 0.0 {
            Verdict::Improved
        } else {
            Verdict::Unproven
        }
    }

    /// How many of the cases nearly repeat another of them.
    pub fn near_duplicates(&self, evaluator: &Evaluator) -> usize {
        let cases: HashSet<usize> = self.rollouts.iter().map(|it| it.case).collect();
        let groups = evaluator.suite.groups();
        let distinct: HashSet<usize> = cases.iter().map(|&case| groups[case]).collect();
        cases.len() - distinct.len()
    }
}

/// How many passes, from the first, have all their `size` rollouts.
fn whole_passes(rollouts: &[Rollout], size: usize) -> usize {
    let mut passes = 0;
    while rollouts.iter().filter(|it| it.repeat == passes).count() == size {
        passes += 1;
    }
    passes
}

/// Why there is no verdict, if the first version mostly gave errors: the baseline showed that it
/// can be run. A few cases that neither version can be run on are left out, since no resume would
/// mend them, and errors that only the last version has count against it.
fn doubt_in(first: &Scores) -> Option<String> {
    let tally = first.tally();
    if tally.errors >= tally.total {
        first.doubt()
    } else {
        first.broken_grader()
    }
}
