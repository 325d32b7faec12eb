//! `run --dry-run`: a forecast for each subject, with no call and no change.

use anyhow::Result;
use serde::Serialize;

use super::forecast::{Forecast, Outlook, Sizes};
use super::options::{Bounds, Options};
use super::pacing::Pacing;
use super::proposer::Proposers;
use super::setup;
use super::usual_costs::UsualCosts;
use crate::eval::{Evaluator, Lab};
use crate::model::budget::Account;
use crate::skill::Skill;
use crate::stats::{Grid, Tally};
use crate::store::JobId;
use crate::suite::{Side, split};

/// No job has this id, so its account starts empty.
const NO_JOB: JobId = -1;

#[derive(Serialize)]
pub struct DryRun {
    pub name: String,
    pub model: String,
    pub forecast: Explained,
}

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub figures: Forecast,
    pub assumptions: Vec<String>,
}

pub fn dry_run(lab: &Lab, skills: Vec<Skill>, options: &Options) -> Result<Vec<DryRun>> {
    // All are opened first, since they share the budget.
    let mut accounts = Vec::new();
    for _ in &skills {
        accounts.push(lab.budget.open(NO_JOB)?);
    }
    let forecast = |(skill, account)| forecast_for(lab, skill, account, options);
    skills.into_iter().zip(&accounts).map(forecast).collect()
}

fn forecast_for(lab: &Lab, skill: Skill, account: &Account, options: &Options) -> Result<DryRun> {
    let evaluator = Evaluator::of(lab, skill)?;
    setup::ensure_training_cases(&evaluator)?;
    let proposers = Proposers::of(lab, &evaluator, options)?;
    let costs = UsualCosts::of(&lab.store, &evaluator, proposers.model())?;
    let sides = split::sides(
        &evaluator.suite.cases,
        &lab.store.sides(&evaluator.skill.key())?,
    );
    let train = sides.iter().filter(|&&side| side == Side::Train).count();

    let mut assumptions = costs.assumptions;
    let scores = match costs.scores {
        Some(scores) => scores.grid,
        None => {
            assumptions.push("The skill passes 70% of its checks, each by chance.".into());
            guessed_scores(&evaluator)
        }
    };
    let room = account.room()?;
    assumptions.extend(
        room.ceiling
            .map(|period| format!("The {period} ceiling leaves less than the budget does.")),
    );
    let outlook = Outlook {
        pacing: Pacing {
            room,
            rollout: costs.rollout,
            proposal: costs.proposal,
            headroom_usd: evaluator.headroom_usd(),
            reserve: 0.0,
        },
        latency: costs.latency,
        sizes: Sizes {
            train,
            sealed: sides.len() - train,
            checks: evaluator.suite.most_checks(),
            repeats: evaluator.repeats_differ(),
        },
        options,
        bounds: Bounds::of(options, &evaluator.settings.run)?,
        spent_usd: 0.0,
        rollouts_done: 0,
        iterations_done: 0,
        plan: None,
    };
    Ok(DryRun {
        name: evaluator.skill.name.clone(),
        model: evaluator.model.name.clone(),
        forecast: Explained {
            figures: outlook.forecast(&scores),
            assumptions,
        },
    })
}

fn guessed_scores(evaluator: &Evaluator) -> Grid {
    let guess = Tally {
        passed: 7,
        total: 10,
        errors: 0,
    };
    let suite = &evaluator.suite;
    suite
        .cases
        .iter()
        .map(|case| vec![guess; suite.checks_of(case).count()])
        .collect()
}
