//! The statistics against SciPy's values, and by seeded simulation. `--nocapture` prints the simulated rates.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use skillrace::stats::regression::{self, Bar, Outputs};
use skillrace::stats::{self, Grid, Tally};
use statrs::distribution::{Binomial, Discrete};

const TRIALS: usize = 2000;

fn grid(passes_of_four: &[usize]) -> Grid {
    passes_of_four
        .iter()
        .map(|&passes| {
            (0..4)
                .map(|check| [Some(check < passes)].into_iter().collect())
                .collect()
        })
        .collect()
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64]) {
    assert!(
        found
            .iter()
            .zip(wanted)
            .all(|(found, wanted)| (found - wanted).abs() < 1e-6),
        "{found:?} is not {wanted:?}"
    );
}

#[test]
fn the_values_are_scipys() {
    // scipy.stats.beta.ppf in the formula of `stats::paired`, binomtest(7, 20).proportion_ci(
    // method="wilson") and kendalltau.
    let before = grid(&[1, 2, 2, 3, 0, 4, 2, 1, 4, 0, 3, 1]);
    let after = grid(&[3, 2, 4, 0, 4, 4, 1, 3, 0, 4, 3, 4]);
    let test = stats::paired(&before, &after).unwrap();
    assert_near(&[test.gain.low, test.gain.high], &[-19.9418319, 53.0788619]);
    let share = stats::proportion(7, 20).unwrap();
    assert_near(&[share.low, share.high], &[18.119_182_41, 56.714_572_33]);
    assert_near(
        &[
            stats::rank_agreement(&[(1.0, 2.0), (2.0, 1.0), (2.0, 3.0), (4.0, 3.0), (5.0, 5.0)])
                .unwrap(),
        ],
        &[2.0 / 3.0],
    );
}

#[test]
fn kappa_takes_chance_agreement_out() {
    let pairs = [
        vec![(true, true); 20],
        vec![(true, false); 5],
        vec![(false, true); 10],
        vec![(false, false); 15],
    ]
    .concat();
    assert_near(
        &[stats::kappa(&pairs).unwrap()],
        &[(0.7 - 0.5) / (1.0 - 0.5)],
    );
}

/// Cases whose checks pass at known rates. With chance `together`, an output's checks all agree.
#[derive(Clone)]
struct Suite {
    rates: Vec<f64>,
    checks: usize,
    together: f64,
}

/// What a version has scored so far.
struct Results {
    grid: Grid,
    passes: Vec<Vec<usize>>,
}

impl Suite {
    /// Cases of four checks, with rates spread around `rate`.
    fn draw(rng: &mut SmallRng, cases: usize, rate: f64, together: f64) -> Self {
        let spread = (1.0 - rate).min(0.2);
        let rates = (0..cases).map(|_| rate + rng.random_range(-spread..spread));
        Self {
            rates: rates.collect(),
            checks: 4,
            together,
        }
    }

    fn of_one_check(rates: Vec<f64>) -> Self {
        Self {
            rates,
            checks: 1,
            together: 0.0,
        }
    }

    fn lowered(&self, drop: f64) -> Self {
        Self {
            rates: self.rates.iter().map(|rate| rate - drop).collect(),
            ..self.clone()
        }
    }

    fn run(&self, rng: &mut SmallRng, repeats: usize) -> Results {
        let mut results = Results {
            grid: vec![vec![Tally::default(); self.checks]; self.rates.len()],
            passes: vec![Vec::new(); self.rates.len()],
        };
        self.run_more(rng, repeats, &mut results);
        results
    }

    fn run_more(&self, rng: &mut SmallRng, repeats: usize, results: &mut Results) {
        for (case, &rate) in self.rates.iter().enumerate() {
            for _ in 0..repeats {
                let are_together = rng.random_bool(self.together);
                let shared = rng.random_bool(rate);
                let mut passes = 0;
                for tally in &mut results.grid[case] {
                    let passed = if are_together {
                        shared
                    } else {
                        rng.random_bool(rate)
                    };
                    tally.add(Some(passed));
                    passes += usize::from(passed);
                }
                results.passes[case].push(passes);
            }
        }
    }
}

impl Results {
    fn outputs(&self) -> Outputs<'_> {
        Outputs {
            grid: &self.grid,
            passes: &self.passes,
        }
    }
}

fn rate_in(trials: usize, mut happens: impl FnMut(&mut SmallRng) -> bool) -> f64 {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..trials).filter(|_| happens(&mut rng)).count() as f64 / trials as f64
}

fn holds(interval: stats::Estimate, truth: f64) -> bool {
    (interval.low - 1e-9..=interval.high + 1e-9).contains(&truth)
}

#[test]
fn intervals_hold_the_truth_even_when_checks_fail_together() {
    for (cases, rate, together) in [
        (8, 0.7, 0.5),
        (20, 0.5, 0.0),
        (20, 0.9, 1.0),
        (60, 0.7, 1.0),
    ] {
        let scores = rate_in(TRIALS, |rng| {
            let results = Suite::draw(rng, cases, rate, together).run(rng, 1);
            holds(stats::score(&results.grid).unwrap(), 100.0 * rate)
        });
        let gains = rate_in(TRIALS, |rng| {
            let suite = Suite::draw(rng, cases, rate, together);
            let before = suite.lowered(0.1).run(rng, 3);
            let after = suite.run(rng, 3);
            holds(stats::paired(&before.grid, &after.grid).unwrap().gain, 10.0)
        });
        println!("{cases} cases at {rate}, together {together}: scores {scores}, gains {gains}");
        assert!(scores >= 0.93 && gains >= 0.93);
    }
}

#[test]
fn whatever_share_of_cases_an_edit_mends_the_interval_holds_it_93_times_in_100() {
    let mut least: f64 = 1.0;
    for cases in [2, 5, 7, 12, 18, 30, 60] {
        let interval_after = |mended: usize| {
            let after: Vec<usize> = (0..cases)
                .map(|case| 4 * usize::from(case < mended))
                .collect();
            stats::paired(&grid(&vec![0; cases]), &grid(&after))
                .unwrap()
                .gain
        };
        let intervals: Vec<_> = (0..=cases).map(interval_after).collect();
        for share in (1..500).map(|step| f64::from(step) / 500.0) {
            let chances = Binomial::new(share, cases as u64).unwrap();
            let holding = (0..=cases).filter(|&mended| holds(intervals[mended], 100.0 * share));
            let coverage: f64 = holding.map(|mended| chances.pmf(mended as u64)).sum();
            assert!(coverage >= 0.93, "{coverage} for {share} of {cases} cases");
            least = least.min(coverage);
        }
    }
    println!("with no noise, by enumeration: least coverage {least:.3}");
}

/// An edit that mends one share of all possible cases, breaks another, and leaves the rest alone.
#[derive(Debug)]
struct SparseWorld {
    distinct_cases: usize,
    copies: usize,
    mended: f64,
    broken: f64,
    /// The chance that a result is the opposite of the usual one.
    noise: f64,
}

impl SparseWorld {
    fn is_covered(&self, rng: &mut SmallRng) -> bool {
        let mut before = Vec::new();
        let mut after = Vec::new();
        let mut groups = Vec::new();
        let rate = |passes: bool| if passes { 1.0 - self.noise } else { self.noise };
        for case in 0..self.distinct_cases {
            let kind: f64 = rng.random();
            before.extend([rate(kind >= self.mended)].repeat(self.copies));
            after.extend([rate(kind < 1.0 - self.broken)].repeat(self.copies));
            groups.extend([case * self.copies].repeat(self.copies));
        }
        let before = Suite::of_one_check(before).run(rng, 2);
        let after = Suite::of_one_check(after).run(rng, 2);
        let test = stats::paired_in_groups(&before.grid, &after.grid, &groups).unwrap();
        let truth = 100.0 * (self.mended - self.broken) * (1.0 - 2.0 * self.noise);
        holds(test.gain, truth)
    }
}

#[test]
fn intervals_hold_where_few_cases_move_nothing_varies_or_cases_are_copies() {
    let shares = [
        (0.05, 0.0),
        (0.1, 0.0),
        (0.0, 0.1),
        (0.15, 0.0),
        (0.0, 0.2),
        (0.25, 0.0),
        (0.3, 0.1),
        (0.9, 0.0),
    ];
    let mut coverages = Vec::new();
    for (distinct_cases, copies) in [(4, 5), (7, 1), (12, 1), (12, 3), (18, 1), (40, 1)] {
        for (mended, broken) in shares {
            for noise in [0.0, 0.05] {
                let world = SparseWorld {
                    distinct_cases,
                    copies,
                    mended,
                    broken,
                    noise,
                };
                let coverage = rate_in(TRIALS, |rng| world.is_covered(rng));
                // 93%, less two standard errors of the simulation.
                assert!(coverage >= 0.919, "{coverage} in {world:?}");
                coverages.push(coverage);
            }
        }
    }
    coverages.sort_by(f64::total_cmp);
    let median = coverages[coverages.len() / 2];
    println!(
        "{} worlds: least coverage {}, median {median}",
        coverages.len(),
        coverages[0]
    );
}

/// Whether the gate ends red, and after how many passes of each version.
fn gate(rng: &mut SmallRng, old: &Suite, new: &Suite, skills: usize) -> (bool, usize) {
    let bar = Bar {
        tolerance: regression::DEFAULT_TOLERANCE,
        false_alarms: 0.05 / skills as f64,
    };
    let mut before = old.run(rng, 1);
    let mut after = new.run(rng, 1);
    let mut passes = 1;
    loop {
        let change = regression::compare(before.outputs(), after.outputs(), bar).unwrap();
        let next = regression::next_look(passes, 1, old.rates.len());
        let Some(next) = next.filter(|_| !change.is_settled) else {
            return (change.is_regression, passes);
        };
        old.run_more(rng, next - passes, &mut before);
        new.run_more(rng, next - passes, &mut after);
        passes = next;
    }
}

#[test]
fn the_gate_seldom_flakes_and_catches_a_drop_of_15_points() {
    for (rate, together) in [(0.9, 0.0), (0.6, 0.0), (0.8, 0.3), (0.6, 0.3), (0.8, 0.6)] {
        let mut passes = 0;
        let mut red_rate = |drop: f64| {
            passes = 0;
            rate_in(1000, |rng| {
                let suite = Suite::draw(rng, 40, rate, together);
                let (is_red, used) = gate(rng, &suite, &suite.lowered(drop), 1);
                passes += used;
                is_red
            })
        };
        let [caught, tolerated, false_alarms] = [0.15, 0.03, 0.0].map(&mut red_rate);
        println!(
            "40 cases at {rate}, together {together}: red for a loss of 15 {caught}, of 3 \
             {tolerated}, of none {false_alarms} (in {} passes)",
            passes as f64 / 1000.0
        );
        assert!(caught >= 0.9 && tolerated <= 0.05 && false_alarms <= 0.05);
    }
}

#[test]
fn false_alarms_are_held_for_the_whole_command() {
    for (cases, rate, skills) in [(1, 0.5, 1), (3, 0.5, 1), (5, 0.8, 10), (20, 0.8, 46)] {
        let suite = Suite::of_one_check(vec![rate; cases]);
        let false_alarms = rate_in(400, |rng| {
            (0..skills).any(|_| gate(rng, &suite, &suite, skills).0)
        });
        println!("{skills} skills of {cases} cases at {rate}: false alarms {false_alarms}");
        assert!(false_alarms <= 0.05);
    }
}

#[test]
fn cases_that_always_passed_and_now_always_fail_are_red_beyond_the_tolerance() {
    let is_red = |broken: usize, cases: usize, skills: usize| {
        let old = Suite::of_one_check(vec![1.0; cases]);
        let mut new = old.clone();
        new.rates[..broken].fill(0.0);
        gate(&mut SmallRng::seed_from_u64(1), &old, &new, skills).0
    };
    for (broken, cases) in [
        (1, 1),
        (1, 3),
        (2, 5),
        (3, 10),
        (1, 16),
        (3, 20),
        (3, 40),
        (6, 100),
    ] {
        assert!(is_red(broken, cases, 1), "{broken} of {cases}");
        assert!(
            is_red(broken, cases, 30),
            "{broken} of {cases}, among 30 skills"
        );
    }
    assert!(!is_red(1, 20, 1) && !is_red(2, 40, 1) && !is_red(4, 100, 1));
}
