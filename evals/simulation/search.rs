//! The loop of `skillrace run`, with a simulated world in place of models, git and the store.

use skillrace::race::{
    Aim, Constants, Decision, Evidence, FinalTest, Race, Rule, Sample, SampleBudget, Step, Terms,
    VersionId,
};
use skillrace::stats::{self, Estimate, Grid, Tally};

use crate::world::{Kind, World};

const LEAST_ROUND: usize = 5;
const SEALED_SHARE: f64 = 0.3;
const MIN_TO_SEAL: usize = 16;
const CONCURRENCY: usize = 16;
const USUALLY_SHOWN: usize = 5;
const TOKENS_AN_EDIT: i64 = 10;

#[derive(Clone, Copy)]
pub struct Design {
    pub rule: Rule,
    pub iterations: usize,
    pub constants: Constants,
}

pub struct Outcome {
    pub true_gain: f64,
    /// The sealed test's result, if an edit was kept and any case was sealed.
    pub claim: Option<Estimate>,
    /// How many edits did nothing, and how many of those `merge` would bring.
    pub idle: usize,
    pub idle_merged: usize,
    pub kept: Vec<KeptEdit>,
    /// The calls that had to follow one another.
    pub waves: usize,
}

pub struct KeptEdit {
    /// The chance of a gain that a report would show.
    pub shown_chance: f64,
    pub has_helped: bool,
}

struct Search {
    world: World,
    evidence: Evidence,
    /// The rules that each version holds.
    skills: Vec<Vec<usize>>,
    /// The rollouts that may be spent before the final test.
    allowance: f64,
    is_sealed: bool,
    waves: usize,
}

pub fn search(kind: Kind, seed: u64, design: Design) -> Outcome {
    let is_sealed = kind.cases >= MIN_TO_SEAL;
    let mut train = kind.cases;
    let mut test = kind.cases;
    if is_sealed {
        test = (kind.cases as f64 * SEALED_SHARE).round() as usize;
        train -= test;
    }
    let mut plan = SampleBudget::new(kind.budget, train, test, !kind.steady);
    if design.rule == Rule::Classic {
        plan.pool = LEAST_ROUND;
        plan.baseline = LEAST_ROUND;
        plan.round = LEAST_ROUND;
    }
    let terms = Terms {
        constants: design.constants,
        ..Terms::new(design.rule, plan.round.max(LEAST_ROUND), !kind.steady)
    };
    let checks = (0..kind.checks)
        .map(|check| kind.number_of(check))
        .collect();
    let mut search = Search {
        world: World::new(kind, seed),
        evidence: Evidence::new(vec![checks; plan.pool], terms),
        skills: vec![Vec::new()],
        allowance: kind.budget - 2.0 * plan.final_test.rollouts as f64,
        is_sealed,
        waves: 0,
    };
    search.run(0, (0..plan.pool).cycle().take(plan.baseline).collect());
    for left in (1..=design.iterations).rev() {
        if search.room() < search.world.proposal_cost(USUALLY_SHOWN) + LEAST_ROUND as f64 {
            break;
        }
        search.iterate(design.rule, left);
    }
    search.finish(design.rule, test)
}

impl Search {
    fn room(&self) -> f64 {
        self.allowance - self.world.spent
    }

    fn run(&mut self, version: VersionId, cases: Vec<usize>) {
        self.waves += cases.len().div_ceil(CONCURRENCY);
        let samples = roll(&mut self.world, &self.skills[version], cases);
        self.evidence.observe(version, &samples);
    }

    fn iterate(&mut self, rule: Rule, iterations_left: usize) {
        let current = self.evidence.current();
        if rule == Rule::Race {
            self.run(current, self.evidence.cases_to_recheck());
        }
        let look = self.evidence.look();
        let outputs = look.failures.iter().chain(&look.passes);
        let outputs: Vec<usize> = outputs.map(|output| output.id as usize).collect();
        let (edit, target) = self.world.propose(&outputs);
        self.waves += 1;
        self.skills
            .push([&self.skills[current][..], &[edit]].concat());
        let aim = Aim {
            targets: vec![self.world.kind.number_of(target)],
            shown: look.shown(),
            is_broad: look.is_broad,
            tokens: TOKENS_AN_EDIT,
            is_deletion: false,
        };
        let race = Race::start(&mut self.evidence, aim);
        let decision = loop {
            let allowance = self.room() / iterations_left as f64;
            match race.next(&self.evidence, allowance, self.room()) {
                Step::Decide(decision) => break decision,
                Step::Run(round) => {
                    self.run(race.version, round.edited);
                    let controls = roll(&mut self.world, &self.skills[current], round.controls);
                    self.evidence.observe(current, &controls);
                }
            }
        };
        if decision == Decision::Keep {
            self.evidence.move_to(race.version);
        }
        if rule == Rule::Race {
            self.evidence.take_back_regretted();
        }
    }

    fn finish(mut self, rule: Rule, test_cases: usize) -> Outcome {
        let mut versions = self.evidence.kept();
        if rule == Rule::Race {
            self.evidence.prune(|version| {
                versions.retain(|&kept| kept != version);
                true
            });
        }
        let rule_of = |version: &VersionId| self.skills[*version].last().copied();
        let skill: Vec<usize> = versions.iter().filter_map(rule_of).collect();
        let mut kept = Vec::new();
        for (place, &version) in versions.iter().enumerate() {
            let gain = self.world.truth(&skill[..=place]) - self.world.truth(&skill[..place]);
            kept.push(KeptEdit {
                shown_chance: self.evidence.gain(version).chance_of_gain(),
                has_helped: gain > 0.25,
            });
        }

        let Kind { budget, steady, .. } = self.world.kind;
        let size = FinalTest::after(
            self.world.spent,
            budget - self.world.spent,
            test_cases,
            !steady,
        );
        let test = stats::paired(&self.test(&[], size), &self.test(&skill, size));
        let is_merged = test.is_some_and(|test| test.gain.value >= 0.0);
        let idle_among = |rules: &[usize]| {
            rules
                .iter()
                .filter(|&&rule| self.world.is_idle(rule))
                .count()
        };
        Outcome {
            true_gain: self.world.truth(&skill) - self.world.truth(&[]),
            claim: test
                .filter(|_| self.is_sealed && !skill.is_empty())
                .map(|test| test.gain),
            idle: idle_among(&Vec::from_iter(0..self.skills.len() - 1)),
            idle_merged: if is_merged { idle_among(&skill) } else { 0 },
            kept,
            waves: self.waves + (2 * size.rollouts).div_ceil(CONCURRENCY),
        }
    }

    fn test(&mut self, skill: &[usize], size: FinalTest) -> Grid {
        let Kind { cases, checks, .. } = self.world.kind;
        let mut grid = vec![vec![Tally::default(); checks]; cases];
        let tested = (cases - size.cases..cases).cycle().take(size.rollouts);
        for sample in roll(&mut self.world, skill, tested.collect()) {
            for (tally, result) in grid[sample.case].iter_mut().zip(sample.results) {
                tally.add(result);
            }
        }
        grid
    }
}

fn roll(world: &mut World, skill: &[usize], cases: Vec<usize>) -> Vec<Sample> {
    let sample = |case| {
        let (id, results) = world.generate(skill, case);
        Sample {
            id: id as i64,
            case,
            results,
        }
    };
    cases.into_iter().map(sample).collect()
}
