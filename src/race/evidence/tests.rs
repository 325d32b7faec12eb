use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::race::Rule;

/// One output for each of `cases`, which passes if the case's number is below `passing`.
fn run(cases: std::ops::Range<usize>, passing: usize) -> Vec<Sample> {
    let sample = |case| Sample {
        id: case as i64,
        case,
        results: vec![Some(case < passing)],
    };
    cases.map(sample).collect()
}

fn baseline(passing: usize, repeats: bool) -> Evidence {
    let mut evidence = Evidence::new(vec![vec![0]; 40], Terms::new(Rule::Race, 5, repeats));
    evidence.observe(0, &run(0..40, passing));
    evidence
}

fn edit(evidence: &mut Evidence, samples: &[Sample]) -> VersionId {
    let version = evidence.add_edit(Aim::default());
    evidence.observe(version, samples);
    version
}

#[test]
fn a_perfect_score_on_the_easy_cases_is_no_gain() {
    let mut evidence = baseline(20, true);
    evidence.observe(0, &run(0..40, 20));
    let on_easy = edit(&mut evidence, &run(0..15, 40));
    assert!(evidence.gain(on_easy).gain_probability < 0.5);
    let on_hard = edit(&mut evidence, &run(25..40, 40));
    assert!(evidence.gain(on_hard).gain_probability > 0.99);
}

#[test]
fn a_lucky_edit_is_taken_back_when_those_on_top_of_it_score_as_before() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut coins = || -> Vec<Sample> {
        (0..40)
            .flat_map(|case| run(case..case + 1, 40 * rng.random_range(0..2)))
            .collect()
    };
    let mut evidence = Evidence::new(vec![vec![0]; 40], Terms::new(Rule::Race, 5, true));
    evidence.observe(0, &coins());
    let lucky = edit(&mut evidence, &run(0..7, 40));
    evidence.move_to(lucky);
    assert!(evidence.take_back_regretted().is_empty());
    for _ in 0..6 {
        edit(&mut evidence, &coins());
    }
    assert_eq!(evidence.take_back_regretted(), [lucky]);
    assert_eq!(evidence.current(), 0);
}

#[test]
fn pruning_takes_an_idle_edit_from_between_two_real_ones() {
    for repeats in [true, false] {
        let mut evidence = baseline(8, repeats);
        for passing in [24, 24, 40] {
            let version = edit(&mut evidence, &run(0..40, passing));
            evidence.move_to(version);
        }
        let mut taken = Vec::new();
        evidence.prune(|version| {
            taken.push(version);
            true
        });
        assert_eq!(taken, [2]);
    }
}

#[test]
fn a_kept_edit_stays_in_the_model_however_many_are_dropped_after_it() {
    let mut evidence = baseline(10, true);
    let kept = edit(&mut evidence, &run(0..40, 30));
    evidence.move_to(kept);
    for _ in 0..2 * MAX_DROPPED_IN_FIT {
        edit(&mut evidence, &run(28..32, 30));
    }
    assert!(evidence.gain(kept).gain_probability > 0.99);
    assert!(
        (evidence.estimate() - 75.0).abs() < 5.0,
        "{}",
        evidence.estimate()
    );
}
