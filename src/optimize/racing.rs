//! Drives one edit's race with real rollouts, and says in words what it showed.

use super::learning;
use super::record::{Iteration, IterationStatus, MovedCheck};
use super::sampler::{Sampler, Stage, tally_of};
use crate::eval::Version;
use crate::model::Halt;
use crate::model::budget::Limit;
use crate::race::{Decision, Evidence, Race, Rule, Step};
use crate::stats;

/// A smaller change of a check, in points of the whole score, is not worth a mention.
const MIN_MOVE: f64 = 0.5;
/// From this chance on, reports speak of a gain or a loss as likely.
pub const LIKELY: f64 = 0.9;

pub struct RaceEnd {
    pub decision: Decision,
    /// The limit that cut the race short, and so ends the search.
    pub limit: Option<Limit>,
}

/// The two versions of a race.
pub struct Rivals {
    pub edited: Version,
    pub current: Version,
}

/// Generates and grades outputs, a round at a time, until the race decides.
pub async fn run(
    race: &Race,
    evidence: &mut Evidence,
    sampler: &mut Sampler<'_>,
    rivals: &Rivals,
    max_iterations: usize,
) -> Result<RaceEnd, Halt> {
    let iteration = race.version;
    let iterations_left = (max_iterations + 1).saturating_sub(iteration);
    let mut limit = None;
    loop {
        let pacing = sampler.pacing()?;
        let round = match race.next(evidence, pacing.allowance(iterations_left), pacing.spare()) {
            Step::Decide(decision) => return Ok(RaceEnd { decision, limit }),
            Step::Run(_) if limit.is_some() => {
                let decision = race.decide_now(evidence);
                return Ok(RaceEnd { decision, limit });
            }
            Step::Run(round) => round,
        };
        let score = Some(evidence.estimate());
        sampler.show_progress("racing", iteration - 1, max_iterations, score);
        let known = sampler.summaries.len();
        limit = sampler
            .race(iteration, &rivals.edited, &rivals.current, &round)
            .await?;
        for new in &sampler.summaries[known..] {
            let is_control = new.phase.stage == Stage::Control;
            let version = if is_control {
                evidence.current()
            } else {
                race.version
            };
            evidence.observe(version, std::slice::from_ref(&new.sample));
        }
    }
}

/// Writes the race's figures into the iteration.
pub fn measure(iteration: &mut Iteration, evidence: &Evidence, sampler: &Sampler) {
    iteration.tally = evidence.tally(iteration.number);
    iteration.outputs = evidence.outputs(iteration.number);
    weigh(iteration, evidence, sampler);
    let samples = sampler.samples(Stage::Race.of(iteration.number));
    let cases: Vec<usize> = samples.iter().map(|sample| sample.case).collect();
    if !cases.is_empty() {
        iteration.current_pct = Some(evidence.estimate_on(&cases));
    }

    // A belief that is too hopeful makes every later edit look harmful, so the plain counts must
    // bear that out. Cases are picked for how they did before, so their own past is no fair bar
    // alone.
    let recent_pct = |cases: &[usize]| {
        let recent = sampler.samples_in(evidence.current()..iteration.number);
        tally_of(recent.filter(|sample| cases.contains(&sample.case))).pct()
    };
    let all_cases: Vec<usize> = evidence.cases().collect();
    let bars = [recent_pct(&cases), recent_pct(&all_cases)];
    let share = stats::proportion(iteration.tally.passed, iteration.tally.total);
    let is_surely_lower = share.is_some_and(|share| bars.iter().all(|&bar| Some(share.high) < bar));
    iteration.is_harmful = iteration.posterior.loss_probability > 0.5 && is_surely_lower;
}

/// A kept edit's figures and reason, from all that the run has seen since.
pub fn reconsider(iteration: &mut Iteration, evidence: &Evidence, sampler: &Sampler) {
    weigh(iteration, evidence, sampler);
    iteration.reason = why_kept(iteration, Rule::Race);
}

fn weigh(iteration: &mut Iteration, evidence: &Evidence, sampler: &Sampler) {
    iteration.posterior = evidence.gain(iteration.number);
    iteration.moved.clear();
    let gains = evidence.gain_by_check(iteration.number);
    for (check, points) in learning::check_names(sampler).into_iter().zip(gains) {
        if points.abs() >= MIN_MOVE {
            iteration.moved.push(MovedCheck { check, points });
        }
    }
}

/// Gives a measured iteration its status and its reason. `error` is the last one that was seen.
pub fn decide(iteration: &mut Iteration, decision: Decision, rule: Rule, error: &str) {
    if let Some(reason) = why_untested(iteration, decision, error) {
        iteration.status = Some(IterationStatus::Crash);
        iteration.reason = reason;
    } else if decision == Decision::Keep {
        iteration.status = Some(IterationStatus::Keep);
        iteration.reason = why_kept(iteration, rule);
    } else {
        iteration.status = Some(IterationStatus::Discard);
        iteration.reason = why_dropped(iteration, rule);
    }
    if !iteration.is_kept() && !iteration.is_harmful {
        iteration.moved.clear();
    }
}

fn why_untested(iteration: &Iteration, decision: Decision, error: &str) -> Option<String> {
    let tally = iteration.tally;
    if iteration.outputs == 0 {
        Some("the run's limit was reached before it could be tested".into())
    } else if tally.total == 0 {
        Some(format!("every check gave an error: {error}"))
    } else if decision == Decision::Keep && !tally.is_trustworthy() {
        Some(format!(
            "{} checks gave an error, too many to keep it: {error}",
            tally.errors
        ))
    } else {
        None
    }
}

fn why_kept(iteration: &Iteration, rule: Rule) -> String {
    let posterior = iteration.posterior;
    if rule == Rule::Classic {
        "above the best score so far".into()
    } else if iteration.aim.is_deletion && posterior.chance_of_gain() <= LIKELY {
        let saved = -iteration.aim.tokens;
        format!(
            "{saved} tokens shorter, with {} chance of a loss",
            chance(posterior.loss_probability)
        )
    } else {
        let chance = chance(posterior.chance_of_gain());
        format!(
            "{chance} chance of a gain, of about {:.1} points",
            posterior.mean
        )
    }
}

fn why_dropped(iteration: &Iteration, rule: Rule) -> String {
    if rule == Rule::Classic {
        "not above the best score so far".into()
    } else if iteration.is_harmful {
        format!(
            "{} chance of a loss",
            chance(iteration.posterior.loss_probability)
        )
    } else if iteration.aim.is_deletion {
        "not shown to be harmless".into()
    } else if iteration.posterior.chance_of_gain() > 0.5 {
        "too small a gain for its risk and its tokens".into()
    } else {
        "no sign of a gain".into()
    }
}

/// The model is never certain, so neither is its wording.
pub fn chance(probability: f64) -> String {
    format!("{:.0}%", (100.0 * probability).clamp(1.0, 99.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Tally;

    #[test]
    fn an_edit_with_many_errors_is_never_kept() {
        let status = |errors| {
            let mut iteration = Iteration {
                outputs: 10,
                tally: Tally {
                    passed: 10 - errors,
                    total: 10 - errors,
                    errors,
                },
                ..Iteration::default()
            };
            decide(&mut iteration, Decision::Keep, Rule::Race, "HTTP 400");
            iteration.status_name()
        };
        assert_eq!([1, 2, 10].map(status), ["keep", "crash", "crash"]);
    }
}
