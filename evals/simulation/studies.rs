//! Two questions about the rule itself: how much each constant matters, and how long it thinks.

use std::time::Instant;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use skillrace::race::{Aim, Constants, Evidence, Race, Rule, Sample, Terms};

use crate::search::Design;
use crate::summary::{Summary, mean};
use crate::world::{KINDS, Kind};

/// Small budgets, so that many seeds are quick.
const WORLDS: [&str; 3] = ["usual", "one-check", "steady"];
const BUDGET: f64 = 300.0;

type Field = fn(&mut Constants) -> &mut f64;

/// Each constant, with a lower and a higher value to try.
const VARIED: [(&str, Field, [f64; 2]); 11] = [
    ("effect_size", |it| &mut it.effect_size, [0.085, 0.34]),
    ("faith_in_edits", |it| &mut it.faith_in_edits, [1.0, 16.0]),
    ("side_effects", |it| &mut it.side_effects, [0.15, 2.4]),
    ("dispersion", |it| &mut it.dispersion, [0.25, 1.0]),
    ("lasting_noise", |it| &mut it.lasting_noise, [0.2, 0.9]),
    ("flip_rate", |it| &mut it.flip_rate, [0.03, 0.3]),
    ("edit_price", |it| &mut it.edit_price, [0.0, 4.0]),
    ("drop_bar", |it| &mut it.drop_bar, [0.4, 1.0]),
    ("risk_bar", |it| &mut it.risk_bar, [0.15, 0.7]),
    ("stay_bar", |it| &mut it.stay_bar, [0.0, 0.7]),
    ("failing_share", |it| &mut it.failing_share, [0.4, 0.95]),
];

pub fn print_sensitivity(seeds: u64, design: Design) {
    let world = |name: &str| {
        let kind = KINDS.into_iter().find(|kind| kind.name == name);
        Kind {
            budget: BUDGET,
            ..kind.expect("a world of that name")
        }
    };
    let measure = |constants: Constants| {
        let summary = |name| {
            Summary::of(
                world(name),
                seeds,
                Design {
                    constants,
                    ..design
                },
            )
        };
        let gain = mean(WORLDS.into_iter().map(|name| summary(name).gain()));
        format!(
            "{gain:.2}, {:.1}%",
            100.0 * summary("idle-coin").idle_merged()
        )
    };
    println!(
        "as they are (gain, idle edits merged): {}",
        measure(design.constants)
    );
    for (name, field, values) in VARIED {
        let mut constants = design.constants;
        print!("{name:15} {:5}", *field(&mut constants));
        for value in values {
            *field(&mut constants) = value;
            print!("   at {value:5}: {}", measure(constants));
        }
        println!();
    }
}

/// With 1,000 cases, 5 checks and 100 versions, each run on 100 cases and every fifth one kept.
pub fn print_time_to_decide() {
    let mut rng = SmallRng::seed_from_u64(0);
    let mut samples = |cases: Vec<usize>| -> Vec<Sample> {
        let sample = |case| Sample {
            id: 0,
            case,
            results: (0..5).map(|_| Some(rng.random_bool(0.7))).collect(),
        };
        cases.into_iter().map(sample).collect()
    };
    let mut evidence = Evidence::new(
        vec![(0..5).collect(); 1000],
        Terms::new(Rule::Race, 16, true),
    );
    evidence.observe(0, &samples((0..1000).collect()));
    let aim = Aim {
        targets: vec![0],
        ..Aim::default()
    };
    for version in 1..100 {
        let race = Race::start(&mut evidence, aim.clone());
        evidence.observe(
            race.version,
            &samples((0..100).map(|case| (10 * case + version) % 1000).collect()),
        );
        if version % 5 == 0 {
            evidence.move_to(race.version);
        }
    }
    let race = Race::start(&mut evidence, aim);
    let started = Instant::now();
    std::hint::black_box(race.next(&evidence, 20.0, f64::INFINITY));
    println!(
        "a round among 1,000 cases and 100 versions is decided in {:.0?}",
        started.elapsed()
    );
}
