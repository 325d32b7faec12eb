//! Grades outputs that did not come from the model under test.

use anyhow::Result;

use crate::eval::{Evaluator, Lab, Measurement, Rollout, RolloutRequest, Version};
use crate::model::Reply;
use crate::model::budget::Account;

pub struct Prober<'a> {
    pub lab: &'a Lab,
    pub evaluator: &'a Evaluator,
    pub account: &'a Account,
    pub version: &'a Version,
}

/// An output, to be graded as the answer to one of the suite's cases.
pub struct Probe {
    pub case: usize,
    pub reply: Reply,
}

impl Probe {
    pub fn saying(case: usize, text: &str) -> Self {
        let reply = Reply {
            text: text.into(),
            ..Reply::default()
        };
        Self { case, reply }
    }
}

impl Prober<'_> {
    /// One rollout for each probe, in the same order.
    pub async fn grade(&self, stage: &str, probes: Vec<Probe>) -> Result<Vec<Rollout>> {
        let cases: Vec<usize> = probes.iter().map(|probe| probe.case).collect();
        let measurement = Measurement {
            stage,
            versions: &[self.version],
            cases: &cases,
            repeats: 0..1,
        };
        // Rollouts come back as they finish, so each carries its place as its repeat.
        let requests = probes
            .into_iter()
            .enumerate()
            .map(|(place, probe)| RolloutRequest {
                version: self.version,
                case: probe.case,
                repeat: place,
                given: Some(probe.reply.into()),
            });
        let mut graded = Vec::new();
        self.evaluator
            .measure_orders(self.lab, self.account, &measurement, requests, |rollout| {
                graded.push(rollout.clone());
            })
            .await
            .trusted()?;
        graded.sort_by_key(|rollout| rollout.repeat);
        Ok(graded)
    }
}
