//! Simulated skills whose true score is known. Costs are counted in rollouts.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const UNSEEN_CASES: usize = 300;

/// The knobs of one family of worlds.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub cases: usize,
    pub checks: usize,
    /// Each case has checks of its own, so the search cannot tell one from another.
    pub own_checks: bool,
    pub topics: u32,
    /// Weaknesses of the first skill, each in one check and one topic, or in all topics.
    pub flaws: usize,
    /// The mean failure rate that no edit removes.
    pub noise: f64,
    /// The chances that an edit weakens its flaw, mends only what it was shown, and brings a new flaw.
    pub fixes: f64,
    pub memorizes: f64,
    pub harms: f64,
    /// The spread of a small shift that every edit gives every check.
    pub drift: f64,
    /// Temperature 0: asking again gives the same answer.
    pub steady: bool,
    pub proposal_cost: f64,
    pub budget: f64,
    /// A mend weakens its topic's flaws in every check, and not in one.
    pub is_broad: bool,
    /// The share of verdicts that the judge turns round.
    pub judge_errors: f64,
    /// By this share more of the noise is there at the end of the budget than at its start.
    pub provider_drift: f64,
    /// The least mean gain that `--check` accepts.
    pub floor: f64,
}

impl Kind {
    /// The number by which the search knows a check.
    pub fn number_of(&self, check: usize) -> usize {
        if self.own_checks { 0 } else { check }
    }
}

const USUAL: Kind = Kind {
    name: "usual",
    cases: 60,
    checks: 5,
    own_checks: false,
    topics: 10,
    flaws: 14,
    noise: 0.08,
    fixes: 0.35,
    memorizes: 0.15,
    harms: 0.35,
    drift: 0.0,
    steady: false,
    proposal_cost: 3.0,
    budget: 1000.0,
    is_broad: false,
    judge_errors: 0.0,
    provider_drift: 0.0,
    floor: 5.5,
};

const IDLE: Kind = Kind {
    name: "idle",
    fixes: 0.0,
    memorizes: 0.0,
    harms: 0.0,
    floor: -0.1,
    ..USUAL
};

pub const KINDS: [Kind; 21] = [
    USUAL,
    Kind {
        name: "few-cases",
        floor: 5.9,
        cases: 24,
        checks: 3,
        flaws: 8,
        ..USUAL
    },
    Kind {
        name: "noisy",
        floor: 1.7,
        noise: 0.22,
        fixes: 0.25,
        ..USUAL
    },
    Kind {
        name: "one-check",
        floor: 11.4,
        cases: 140,
        checks: 1,
        flaws: 6,
        noise: 0.12,
        ..USUAL
    },
    Kind {
        name: "steady",
        floor: 4.1,
        steady: true,
        ..USUAL
    },
    Kind {
        name: "diffuse",
        floor: 4.5,
        noise: 0.2,
        flaws: 8,
        drift: 0.15,
        ..USUAL
    },
    Kind {
        name: "narrow-flaws",
        floor: 7.5,
        cases: 100,
        topics: 24,
        flaws: 30,
        checks: 4,
        ..USUAL
    },
    Kind {
        name: "careful-proposer",
        floor: 8.6,
        fixes: 0.6,
        harms: 0.1,
        proposal_cost: 15.0,
        topics: 6,
        flaws: 9,
        ..USUAL
    },
    Kind {
        name: "reckless-proposer",
        floor: 4.1,
        fixes: 0.3,
        memorizes: 0.35,
        harms: 0.65,
        checks: 3,
        flaws: 10,
        ..USUAL
    },
    Kind {
        name: "many-checks",
        floor: 5.1,
        cases: 40,
        checks: 8,
        flaws: 20,
        noise: 0.04,
        ..USUAL
    },
    Kind {
        name: "six-cases",
        floor: 3.0,
        cases: 6,
        checks: 4,
        own_checks: true,
        ..USUAL
    },
    Kind {
        name: "own-checks",
        floor: 3.1,
        cases: 30,
        own_checks: true,
        ..USUAL
    },
    Kind {
        name: "100-rollouts",
        floor: 1.1,
        budget: 100.0,
        proposal_cost: 1.0,
        ..USUAL
    },
    Kind {
        name: "hopeless",
        fixes: 0.0,
        floor: -0.1,
        ..USUAL
    },
    IDLE,
    Kind {
        name: "idle-300",
        budget: 300.0,
        ..IDLE
    },
    Kind {
        name: "idle-coin",
        cases: 40,
        checks: 1,
        flaws: 0,
        judge_errors: 0.5,
        budget: 300.0,
        ..IDLE
    },
    // These four break the model's assumptions.
    Kind {
        name: "broad-edits",
        floor: 13.4,
        is_broad: true,
        ..USUAL
    },
    Kind {
        name: "noisy-judge",
        floor: 2.3,
        judge_errors: 0.1,
        ..USUAL
    },
    Kind {
        name: "worsening-provider",
        floor: 2.4,
        noise: 0.12,
        provider_drift: 1.0,
        ..USUAL
    },
    Kind {
        name: "improving-provider",
        floor: 5.0,
        noise: 0.2,
        provider_drift: -0.6,
        ..USUAL
    },
];

#[derive(Clone, Copy)]
struct Flaw {
    check: usize,
    topic: Option<u32>,
    severity: f64,
}

/// What one edit really does.
#[derive(Clone, Default)]
struct Rule {
    weakens: Vec<(usize, f64)>,
    memorized: Vec<(usize, usize)>,
    brings: Option<usize>,
    noise_scale: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Flaw(usize),
    Noise(usize),
}

pub struct World {
    pub kind: Kind,
    pub spent: f64,
    seed: u64,
    rng: SmallRng,
    topics: Vec<Vec<u32>>,
    noise: Vec<Vec<f64>>,
    flaws: Vec<Flaw>,
    rules: Vec<Rule>,
    /// For each output so far: its case, and why each check failed.
    outputs: Vec<(usize, Vec<Option<Cause>>)>,
}

impl World {
    pub fn new(kind: Kind, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let everyone = 0..kind.cases + UNSEEN_CASES;
        let topics = everyone
            .clone()
            .map(|_| {
                (0..rng.random_range(1..=3))
                    .map(|_| rng.random_range(0..kind.topics))
                    .collect()
            })
            .collect();
        let mut noise = || (-kind.noise * rng.random::<f64>().ln()).min(0.9);
        let noise = everyone
            .map(|_| (0..kind.checks).map(|_| noise()).collect())
            .collect();
        let mut world = Self {
            kind,
            spent: 0.0,
            seed,
            rng,
            topics,
            noise,
            flaws: vec![],
            rules: vec![],
            outputs: vec![],
        };
        for _ in 0..kind.flaws {
            world.new_flaw();
        }
        world
    }

    /// One rollout of the skill that holds these rules: the output's number, and which checks it passes.
    pub fn generate(&mut self, skill: &[usize], case: usize) -> (usize, Vec<Option<bool>>) {
        let of_text = skill.iter().fold(self.seed, |hash, &rule| {
            hash.wrapping_mul(1_000_003) ^ (rule as u64 + 1)
        });
        let seed = if self.kind.steady {
            of_text.wrapping_mul(7919) ^ case as u64
        } else {
            self.rng.random()
        };
        let mut rng = SmallRng::seed_from_u64(seed);
        let off_day = if rng.random_bool(0.2) { 2.5 } else { 0.625 };
        let drift = 1.0 + self.kind.provider_drift * self.spent / self.kind.budget;
        let mut cause = |check| {
            let (noise, risks) = self.risks(skill, case, check);
            let hit = risks
                .iter()
                .find(|(_, risk)| rng.random_bool(*risk))
                .map(|&(flaw, _)| Cause::Flaw(flaw));
            let is_noisy = rng.random::<f64>() < noise * off_day * drift;
            let cause = hit.or(is_noisy.then_some(Cause::Noise(case)));
            if rng.random_bool(self.kind.judge_errors) {
                cause.xor(Some(Cause::Noise(case)))
            } else {
                cause
            }
        };
        let causes: Vec<_> = (0..self.kind.checks).map(&mut cause).collect();
        let results = causes.iter().map(|cause| Some(cause.is_none())).collect();
        self.spent += 1.0;
        self.outputs.push((case, causes));
        (self.outputs.len() - 1, results)
    }

    /// A new rule aimed at a failure among the `shown` outputs, and the check that it claims to mend.
    pub fn propose(&mut self, shown: &[usize]) -> (usize, usize) {
        let failures_of = |&output: &usize| {
            let (case, causes) = self.outputs[output].clone();
            causes
                .into_iter()
                .enumerate()
                .filter_map(move |(check, cause)| Some((case, check, cause?)))
        };
        let failures: Vec<_> = shown.iter().flat_map(failures_of).collect();
        let alike = |check, cause| {
            failures
                .iter()
                .filter(move |failure| (failure.1, failure.2) == (check, cause))
        };
        let mut rule = Rule {
            noise_scale: 1.005,
            ..Rule::default()
        };
        let mut target = self.rng.random_range(0..self.kind.checks);
        if let Ok(&(_, check, cause)) =
            failures.choose_weighted(&mut self.rng, |failure| alike(failure.1, failure.2).count())
        {
            match (self.rng.random::<f64>() - self.kind.fixes, cause) {
                (..0.0, Cause::Flaw(flaw)) => {
                    let left = self.rng.random_range(0.0..0.5);
                    let topic = self.flaws[flaw].topic;
                    let is_reached = |other: &usize| {
                        *other == flaw || self.kind.is_broad && self.flaws[*other].topic == topic
                    };
                    rule.weakens = (0..self.flaws.len())
                        .filter(is_reached)
                        .map(|other| (other, left))
                        .collect();
                }
                (luck, _) if (0.0..self.kind.memorizes).contains(&luck) => {
                    rule.memorized = alike(check, cause)
                        .map(|failure| (failure.0, check))
                        .collect();
                }
                _ => {}
            }
            target = if self.rng.random_bool(0.15) {
                target
            } else {
                check
            };
        }
        rule.brings = self
            .rng
            .random_bool(self.kind.harms)
            .then(|| self.new_flaw());
        rule.noise_scale *=
            (self.kind.drift * (0..12).map(|_| self.rng.random::<f64>() - 0.5).sum::<f64>()).exp();
        self.spent += self.proposal_cost(shown.len());
        self.rules.push(rule);
        (self.rules.len() - 1, target)
    }

    /// Whether a rule does nothing but take up room.
    pub fn is_idle(&self, rule: usize) -> bool {
        let rule = &self.rules[rule];
        rule.weakens.is_empty()
            && rule.memorized.is_empty()
            && rule.brings.is_none()
            && self.kind.drift == 0.0
    }

    pub fn proposal_cost(&self, shown: usize) -> f64 {
        self.kind.proposal_cost * (1.0 + shown as f64 / 7.5)
    }

    /// The expected score, 0 to 100, on cases that no search is given, by the judge and the
    /// provider as they are at the end.
    pub fn truth(&self, skill: &[usize]) -> f64 {
        let cells = (self.kind.cases..self.topics.len())
            .flat_map(|case| (0..self.kind.checks).map(move |check| (case, check)));
        let passing = cells.map(|(case, check)| {
            let (noise, risks) = self.risks(skill, case, check);
            let noise = noise * (1.0 + self.kind.provider_drift);
            let calm = 1.0 - 0.2 * (2.5 * noise).min(1.0) - 0.8 * (0.625 * noise).min(1.0);
            let passing = calm * risks.iter().map(|(_, risk)| 1.0 - risk).product::<f64>();
            passing + self.kind.judge_errors * (1.0 - 2.0 * passing)
        });
        100.0 * passing.sum::<f64>() / (UNSEEN_CASES * self.kind.checks) as f64
    }

    fn new_flaw(&mut self) -> usize {
        let topic = self
            .rng
            .random_bool(0.8)
            .then(|| self.rng.random_range(0..self.kind.topics));
        let severity = self.rng.random_range(if topic.is_some() {
            0.4..0.95
        } else {
            0.15..0.6
        });
        self.flaws.push(Flaw {
            check: self.rng.random_range(0..self.kind.checks),
            topic,
            severity,
        });
        self.flaws.len() - 1
    }

    /// A cell's noise, and the flaws that can strike it.
    fn risks(&self, skill: &[usize], case: usize, check: usize) -> (f64, Vec<(usize, f64)>) {
        let rules = || skill.iter().map(|&rule| &self.rules[rule]);
        if rules().any(|rule| rule.memorized.contains(&(case, check))) {
            return (0.0, Vec::new());
        }
        let strikes = |flaw: Flaw| {
            flaw.check == check
                && flaw
                    .topic
                    .is_none_or(|topic| self.topics[case].contains(&topic))
        };
        let left = |flaw| {
            rules()
                .flat_map(|rule| &rule.weakens)
                .filter(|weakened| weakened.0 == flaw)
                .map(|weakened| weakened.1)
                .product::<f64>()
        };
        let flaws = (0..self.kind.flaws)
            .chain(rules().filter_map(|rule| rule.brings))
            .filter(|&flaw| strikes(self.flaws[flaw]));
        let noise = self.noise[case][check] * rules().map(|rule| rule.noise_scale).product::<f64>();
        (
            noise,
            flaws
                .map(|flaw| (flaw, self.flaws[flaw].severity * left(flaw)))
                .collect(),
        )
    }
}
