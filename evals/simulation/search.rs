//! The loop of `skillrace run`, with a simulated world in place of models, git and the store.

use skillrace::race::{
    Aim, Decision, Evidence, FinalTest, Pace, Race, Rule, Sample, SampleBudget, Step, Terms,
};
use skillrace::stats::{self, Estimate, Grid, Tally};

use crate::world::{Kind, World};

const ROUND: usize = 5;
const SEALED_SHARE: f64 = 0.3;
const MIN_TO_SEAL: usize = 16;

pub struct Outcome {
    pub true_gain: f64,
    /// The sealed test's result, if an edit was kept and any case was sealed.
    pub claim: Option<Estimate>,
}

pub fn search(kind: Kind, seed: u64, rule: Rule, iterations: usize) -> Outcome {
    let mut world = World::new(kind, seed);
    let sealed = if kind.cases < MIN_TO_SEAL {
        0
    } else {
        (kind.cases as f64 * SEALED_SHARE).round() as usize
    };
    let (train, test) = (
        kind.cases - sealed,
        if sealed == 0 { kind.cases } else { sealed },
    );
    let mut plan = SampleBudget::new(kind.budget, train, test, !kind.steady);
    if rule == Rule::Classic {
        (plan.pool, plan.baseline) = (ROUND, ROUND);
    }
    let check_number = |check: usize| if kind.own_checks { 0 } else { check };
    let mut evidence = Evidence::new(vec![
        (0..kind.checks).map(check_number).collect();
        plan.pool
    ]);
    evidence.observe(&roll(
        &mut world,
        &[],
        (0..plan.pool).cycle().take(plan.baseline),
    ));

    let (mut skill, allowance) = (
        Vec::new(),
        kind.budget - 2.0 * plan.final_test.rollouts as f64,
    );
    for done in 0..iterations {
        let doubtful = evidence.cases_to_recheck(!kind.steady);
        if rule == Rule::Race
            && !doubtful.is_empty()
            && world.spent + doubtful.len() as f64 <= allowance
        {
            evidence.observe(&roll(&mut world, &skill, doubtful.into_iter()));
        }
        let shown = evidence.failures_to_show();
        let proposal = world.proposal_cost(shown.len());
        if world.spent + proposal + ROUND as f64 > allowance {
            break;
        }
        let pace = Pace {
            per_iteration: (allowance - world.spent) / (iterations - done) as f64,
            proposal,
        };
        let (edit, target) =
            world.propose(&shown.iter().map(|&id| id as usize).collect::<Vec<_>>());
        let mut race = Race::new(
            &evidence,
            Terms {
                rule,
                round: ROUND,
                repeats: !kind.steady,
            },
            Aim {
                targets: vec![check_number(target)],
                shown,
                tokens: 10,
                is_deletion: false,
                is_on_all_cases: sealed == 0,
            },
        );
        skill.push(edit);
        let decision = loop {
            match race.next(&evidence, pace, allowance - world.spent) {
                Step::Decide(decision) => break decision,
                Step::Run(cases) => {
                    race.observe(&evidence, &roll(&mut world, &skill, cases.into_iter()));
                }
            }
        };
        skill.truncate(skill.len() - usize::from(decision == Decision::Drop));
        race.finish(&mut evidence, decision == Decision::Keep);
    }
    if rule == Rule::Race {
        skill.truncate(evidence.edits_that_held());
    }

    let size = FinalTest::within(kind.budget - world.spent, test, !kind.steady);
    let mut grid_of = |skill: &[usize]| {
        let mut grid: Grid = vec![vec![Tally::default(); kind.checks]; kind.cases];
        for sample in roll(
            &mut world,
            skill,
            (kind.cases - size.cases..kind.cases)
                .cycle()
                .take(size.rollouts),
        ) {
            grid[sample.case]
                .iter_mut()
                .zip(sample.results)
                .for_each(|(tally, result)| tally.add(result));
        }
        grid
    };
    let claim =
        stats::paired(&grid_of(&[]), &grid_of(&skill)).filter(|_| sealed > 0 && !skill.is_empty());
    Outcome {
        true_gain: world.truth(&skill) - world.truth(&[]),
        claim: claim.map(|paired| paired.gain),
    }
}

fn roll(world: &mut World, skill: &[usize], cases: impl Iterator<Item = usize>) -> Vec<Sample> {
    let sample = |case| {
        let (id, results) = world.generate(skill, case);
        Sample {
            id: id as i64,
            case,
            results,
        }
    };
    cases.map(sample).collect()
}

/// Many searches of one kind of world, summed up.
pub struct Summary {
    pub gain: f64,
    pub error: f64,
    /// The shares of: runs called improved, true gains of 5 or more called improved, intervals that hold the truth.
    pub improved: f64,
    pub found: f64,
    pub covered: f64,
}

pub fn summarize(outcomes: &[Outcome]) -> Summary {
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    let gain = mean(outcomes.iter().map(|outcome| outcome.true_gain).collect());
    let variance = mean(
        outcomes
            .iter()
            .map(|outcome| (outcome.true_gain - gain).powi(2))
            .collect(),
    );
    let is_improved =
        |outcome: &Outcome| f64::from(outcome.claim.is_some_and(|claim| claim.low > 0.0));
    let holds = |outcome: &Outcome| {
        outcome
            .claim
            .map(|claim| f64::from((claim.low..=claim.high).contains(&outcome.true_gain)))
    };
    Summary {
        gain,
        error: (variance / outcomes.len() as f64).sqrt(),
        improved: mean(outcomes.iter().map(is_improved).collect()),
        found: mean(
            outcomes
                .iter()
                .filter(|outcome| outcome.true_gain >= 5.0)
                .map(is_improved)
                .collect(),
        ),
        covered: mean(outcomes.iter().filter_map(holds).collect()),
    }
}
