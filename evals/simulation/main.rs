//! The race against the classic rule, in simulated worlds. It runs the product's own decision code,
//! with no I/O.
//!
//! `cargo run --release --example simulation -- [--seeds N] [--worlds NAME..] [--check] [--vary]`

mod search;
mod studies;
mod summary;
mod world;

use std::process::ExitCode;

use clap::Parser;
use skillrace::race::{Constants, Rule};

use search::{Design, Outcome};
use summary::{Summary, mean};
use world::{KINDS, Kind};

const MAX_FALSE_CLAIMS: f64 = 0.05;
const MAX_IDLE_MERGED: f64 = 0.03;
const MIN_COVERAGE: f64 = 0.92;
/// The ranges of the chance that reports show, and by how much it may miss the truth in each.
const CHANCE_RANGES: [std::ops::Range<f64>; 3] = [0.0..0.7, 0.7..0.9, 0.9..1.01];
const MAX_MISCALIBRATION: f64 = 0.1;

#[derive(Parser)]
struct Args {
    /// For a budget of 1,000 rollouts
    #[arg(long, default_value = "50")]
    seeds: u64,
    #[arg(long, default_value = "1000")]
    iterations: usize,
    /// Only the worlds with these names
    #[arg(long, num_args = 1..)]
    worlds: Vec<String>,
    /// Fail unless the race holds each world's floor, and its claims and chances are true
    #[arg(long)]
    check: bool,
    /// Show how much each of the rule's constants matters, and nothing else
    #[arg(long)]
    vary: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let design = Design {
        rule: Rule::Race,
        iterations: args.iterations,
        constants: Constants::default(),
    };
    if args.vary {
        studies::print_sensitivity(args.seeds, design);
        return ExitCode::SUCCESS;
    }
    let mut faults = Vec::new();
    let mut outcomes = Vec::new();
    println!("world                 race       classic  improved  idle merged  minutes");
    let is_wanted =
        |kind: &Kind| args.worlds.is_empty() || args.worlds.iter().any(|name| name == kind.name);
    for kind in KINDS.into_iter().filter(is_wanted) {
        let race = Summary::of(kind, args.seeds, design);
        let classic = Summary::of(
            kind,
            args.seeds,
            Design {
                rule: Rule::Classic,
                ..design
            },
        );
        println!(
            "{:17} {:6.2} ±{:.2} {:6.2} ±{:.2} {:9.2} {:12.3} {:8.0}",
            kind.name,
            race.gain(),
            race.error(),
            classic.gain(),
            classic.error(),
            race.improved(),
            race.idle_merged(),
            race.minutes()
        );
        faults.extend(
            faults_in(kind, &race, &classic)
                .iter()
                .map(|fault| format!("{}: {fault}", kind.name)),
        );
        outcomes.extend(race.outcomes);
    }
    faults.extend(check_coverage(&outcomes));
    faults.extend(check_calibration(&outcomes));
    studies::print_time_to_decide();
    for fault in &faults {
        eprintln!("{fault}");
    }
    ExitCode::from(u8::from(args.check && !faults.is_empty()))
}

fn faults_in(kind: Kind, race: &Summary, classic: &Summary) -> Vec<&'static str> {
    let can_gain = kind.fixes > 0.0;
    let checks = [
        (race.gain() < kind.floor, "the gain is under its floor"),
        (
            can_gain && race.gain() <= classic.gain(),
            "the race does not beat the classic rule",
        ),
        (
            !can_gain && race.improved() > MAX_FALSE_CLAIMS,
            "too many false claims",
        ),
        (
            !can_gain && race.idle_merged() > MAX_IDLE_MERGED,
            "too many idle edits are merged",
        ),
    ];
    checks
        .into_iter()
        .filter(|(is_wrong, _)| *is_wrong)
        .map(|(_, fault)| fault)
        .collect()
}

fn check_coverage(outcomes: &[Outcome]) -> Option<String> {
    let holds = |it: &Outcome| {
        it.claim
            .map(|claim| f64::from((claim.low..=claim.high).contains(&it.true_gain)))
    };
    let coverage = mean(outcomes.iter().filter_map(holds));
    println!("95% intervals that hold the truth: {coverage:.2}");
    (coverage < MIN_COVERAGE).then(|| "too few intervals hold the truth".into())
}

fn check_calibration(outcomes: &[Outcome]) -> Vec<String> {
    let mut faults = Vec::new();
    for range in CHANCE_RANGES {
        let kept = outcomes.iter().flat_map(|outcome| &outcome.kept);
        let kept: Vec<_> = kept
            .filter(|edit| range.contains(&edit.shown_chance))
            .collect();
        let shown = mean(kept.iter().map(|edit| edit.shown_chance));
        let helped = mean(kept.iter().map(|edit| f64::from(edit.has_helped)));
        println!(
            "of {} kept edits shown at {shown:.2}, {helped:.2} helped",
            kept.len()
        );
        if (shown - helped).abs() > MAX_MISCALIBRATION {
            faults.push(format!("chances of about {shown:.2} are not calibrated"));
        }
    }
    faults
}
