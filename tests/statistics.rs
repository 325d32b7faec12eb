//! The statistics against SciPy's values, and by seeded simulation. `--nocapture` prints the simulated rates.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use skillrace::stats::{self, Grid, Tally, regression};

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
    // scipy.stats.ttest_rel, binomtest(7, 20).proportion_ci(method="wilson") and kendalltau.
    let test = stats::paired(
        &grid(&[1, 2, 2, 3, 0, 4, 2, 1]),
        &grid(&[3, 2, 4, 3, 2, 4, 1, 3]),
    )
    .unwrap();
    assert_near(
        &[test.gain.low, test.gain.high, test.p_worse],
        &[-4.175_902_134, 47.925_902_134, 0.956_270_329],
    );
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

/// Cases of four checks whose pass rates are spread around `rate`. With chance `together`, an output's checks all agree.
struct Suite {
    rates: Vec<f64>,
    together: f64,
}

impl Suite {
    fn draw(rng: &mut SmallRng, cases: usize, rate: f64, together: f64) -> Self {
        let spread = (1.0 - rate).min(0.2);
        Self {
            rates: (0..cases)
                .map(|_| rate + rng.random_range(-spread..spread))
                .collect(),
            together,
        }
    }

    fn run(&self, rng: &mut SmallRng, repeats: usize, drop: f64) -> Grid {
        let case = |rate: &f64| {
            let mut row = vec![Tally::default(); 4];
            for _ in 0..repeats {
                let shared = rng
                    .random_bool(self.together)
                    .then(|| rng.random_bool(rate - drop));
                row.iter_mut().for_each(|tally| {
                    tally.add(Some(shared.unwrap_or_else(|| rng.random_bool(rate - drop))))
                });
            }
            row
        };
        self.rates.iter().map(case).collect()
    }
}

fn rate_of(mut happens: impl FnMut(&mut SmallRng) -> bool) -> f64 {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..TRIALS).filter(|_| happens(&mut rng)).count() as f64 / TRIALS as f64
}

#[test]
fn intervals_hold_the_truth_even_when_checks_fail_together() {
    for (cases, rate, together) in [
        (8, 0.7, 0.5),
        (20, 0.5, 0.0),
        (20, 0.9, 1.0),
        (60, 0.7, 1.0),
    ] {
        let scores = rate_of(|rng| {
            stats::score(&Suite::draw(rng, cases, rate, together).run(rng, 1, 0.0))
                .is_some_and(|score| (score.low..=score.high).contains(&(100.0 * rate)))
        });
        let gains = rate_of(|rng| {
            let suite = Suite::draw(rng, cases, rate, together);
            stats::paired(&suite.run(rng, 3, 0.1), &suite.run(rng, 3, 0.0))
                .is_some_and(|test| (test.gain.low..=test.gain.high).contains(&10.0))
        });
        println!(
            "{cases} cases at {rate}, together {together}: coverage of scores {scores}, of gains {gains}"
        );
        assert!(scores >= 0.93 && gains >= 0.93);
    }
}

#[test]
fn the_gate_seldom_flakes_and_catches_a_drop_of_15_points() {
    for (rate, together) in [(0.9, 0.0), (0.6, 0.0), (0.8, 0.3), (0.6, 0.3), (0.8, 0.6)] {
        let fails = |drop: f64| {
            rate_of(|rng| {
                let suite = Suite::draw(rng, 40, rate, together);
                let (before, after) = (suite.run(rng, 1, 0.0), suite.run(rng, 1, drop));
                regression::first_look(&stats::paired(&before, &after).unwrap()).unwrap_or_else(
                    || {
                        let [before, after] =
                            [(before, 0.0), (after, drop)].map(|(first, drop)| {
                                stats::pooled(
                                    &first,
                                    &suite.run(rng, regression::RETEST_FACTOR, drop),
                                )
                            });
                        regression::last_look(&stats::paired(&before, &after).unwrap())
                    },
                )
            })
        };
        let (false_alarms, caught) = (fails(0.0), fails(0.15));
        println!(
            "40 cases at {rate}, together {together}: false alarms {false_alarms}, drops caught {caught}"
        );
        assert!(false_alarms <= 0.05 && caught >= 0.9);
    }
}
