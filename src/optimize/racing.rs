//! One edit's rounds, until the race decides.

use super::deletion::Consent;
use super::record::{Iteration, Status};
use super::rollouts::Stage;
use super::search::Search;
use crate::model::Halt;
use crate::race::{Decision, Rule, Trial};
use crate::stats;

/// A promising edit with too many errors gets this many outputs to show that they were bad luck.
const MAX_OUTPUTS_WITH_ERRORS: usize = 30;

impl Search<'_> {
    /// Races the undecided edit, if there is one, then keeps it or resets the branch.
    pub async fn race(&mut self) -> Result<(), Halt> {
        let Some(mut iteration) = self.undecided().cloned() else {
            return Ok(());
        };
        let edited = iteration
            .change
            .as_ref()
            .map_or_else(String::new, |change| change.applied_to(&self.text));
        let (version, mut limit) = (self.evaluator.version("candidate", &edited), None);
        self.evaluator.announce_new_links(self.lab, &version);
        let mut trial = self.trial_of(&iteration);
        let decision = loop {
            let (tally, outputs) = (trial.tally(), trial.samples().len());
            let decision = trial
                .decide(&self.evidence, self.pace()?)
                .filter(|_| outputs > 0);
            let needs_more = decision == Some(Decision::Keep)
                && !tally.is_trustworthy()
                && outputs < MAX_OUTPUTS_WITH_ERRORS
                && self.options.rule == Rule::Race;
            if let Some(decision) = decision
                .filter(|_| !needs_more)
                .or((outputs > 0 && tally.total == 0).then_some(Decision::Drop))
            {
                break decision;
            }
            let round = trial.next_round(
                &self.evidence,
                self.bounds.round,
                self.evaluator.repeats_differ(),
            );
            if round.is_empty()
                || limit.is_some()
                || outputs > 0
                    && self
                        .binding_limit(round.len(), false, Default::default())?
                        .is_some()
            {
                break trial.decide_now(&self.evidence);
            }
            self.show_progress("racing");
            let samples;
            (samples, limit) = self
                .roll_round(Stage::Race, iteration.number, &version, &round)
                .await?;
            trial.observe(&self.evidence, &samples);
        };
        self.weigh(&mut iteration, &trial, decision);
        if iteration.is_kept() && iteration.aim.is_deletion && self.options.rule == Rule::Race {
            let objection = match self.consent_to_delete(&iteration, &version).await? {
                Consent::Given => None,
                Consent::NeededBy(case) => Some(format!("case {case} needs this text")),
                Consent::Unknown => Some("no room was left to try it on every case".into()),
            };
            if let Some(reason) = objection {
                iteration.status = Some(Status::Discard);
                iteration.reason = reason;
                iteration.moved.clear();
            }
        }
        self.conclude(&iteration, trial);
        if iteration.is_kept() {
            (self.text, self.commit) = (edited, iteration.commit.clone());
        }
        self.record(iteration)?;
        limit.map_or(Ok(()), |limit| Err(Halt::Limit(limit)))
    }

    /// Writes what the race showed into the iteration.
    fn weigh(&self, iteration: &mut Iteration, trial: &Trial, decision: Decision) {
        let (tally, outlook, outputs) = (trial.tally(), trial.outlook(), trial.samples().len());
        let error = || {
            self.rolled
                .iter()
                .rev()
                .find_map(|rolled| rolled.error.clone())
                .unwrap_or_default()
        };
        // A belief that is too hopeful makes every later edit look harmful, so the plain counts must bear that out.
        let cases: Vec<usize> = trial.samples().iter().map(|sample| sample.case).collect();
        let at_best = stats::proportion(tally.passed, tally.total).map(|share| share.high);
        // Cases are picked for having failed or passed before, so their own past alone would be no fair bar.
        let bars = [cases.clone(), self.evidence.cases().collect()]
            .map(|cases| self.recent_tally(&cases, iteration.number).pct());
        iteration.is_harmful =
            outlook.loss_odds > 0.5 && at_best.is_some() && bars.iter().all(|&bar| at_best < bar);
        let (status, reason) = match decision {
            _ if outputs == 0 => (
                Status::Crash,
                "the run's limit was reached before it could be tested".into(),
            ),
            Decision::Drop if tally.total == 0 => (
                Status::Crash,
                format!("every check gave an error: {}", error()),
            ),
            Decision::Keep if !tally.is_trustworthy() => (
                Status::Crash,
                format!(
                    "{} checks gave an error, too many to keep it: {}",
                    tally.errors,
                    error()
                ),
            ),
            Decision::Keep if self.options.rule == Rule::Classic => {
                (Status::Keep, "above the best score so far".into())
            }
            Decision::Drop if self.options.rule == Rule::Classic => {
                (Status::Discard, "not above the best score so far".into())
            }
            Decision::Keep if iteration.aim.is_deletion && outlook.gain_odds <= 0.9 => (
                Status::Keep,
                format!(
                    "{} tokens shorter, with {} chance of a loss",
                    -iteration.aim.tokens,
                    chance(outlook.loss_odds)
                ),
            ),
            Decision::Keep => (
                Status::Keep,
                format!(
                    "{} chance of a gain, of about {:.1} points",
                    chance(outlook.gain_odds),
                    outlook.mean
                ),
            ),
            Decision::Drop if iteration.is_harmful => (
                Status::Discard,
                format!("{} chance of a loss", chance(outlook.loss_odds)),
            ),
            Decision::Drop if iteration.aim.is_deletion => {
                (Status::Discard, "not shown to be harmless".into())
            }
            Decision::Drop if outlook.gain_odds > 0.5 => (
                Status::Discard,
                "too small a gain for its risk and its tokens".into(),
            ),
            Decision::Drop => (Status::Discard, "no sign of a gain".into()),
        };
        (
            iteration.status,
            iteration.reason,
            iteration.tally,
            iteration.outlook,
            iteration.outputs,
        ) = (Some(status), reason, tally, outlook, outputs);
        iteration.current_pct =
            (outputs > 0).then(|| self.evidence.estimate_on(cases.iter().copied()));
        iteration.moved = self
            .check_names()
            .into_iter()
            .zip(trial.gain_by_check())
            .filter(|moved| moved.1.abs() >= 0.5 && (iteration.is_kept() || iteration.is_harmful))
            .collect();
    }
}

/// The model is never certain, so neither is its wording.
fn chance(odds: f64) -> String {
    format!("{:.0}%", (100.0 * odds).clamp(1.0, 99.0))
}
