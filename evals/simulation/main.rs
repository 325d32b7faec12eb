//! The race against the classic rule, in simulated worlds. It runs the product's own decision code, with no I/O.
//!
//! `cargo run --release --example simulation -- [--seeds N] [--iterations N] [--check]`

mod search;
mod world;

use std::process::ExitCode;

use clap::Parser;
use rayon::prelude::*;
use skillrace::race::Rule;

use search::{Summary, search, summarize};
use world::{KINDS, Kind};

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "200")]
    seeds: u64,
    #[arg(long, default_value = "1000")]
    iterations: usize,
    /// Fail unless the race beats the classic rule in every world and holds its rate of false claims
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let measure = |kind: Kind, rule: Rule| -> Summary {
        summarize(
            &(0..args.seeds)
                .into_par_iter()
                .map(|seed| search(kind, seed, rule, args.iterations))
                .collect::<Vec<_>>(),
        )
    };
    let (mut faults, mut coverages) = (Vec::new(), Vec::new());
    println!("world                 race       classic  improved  of 5+ gains  coverage");
    for kind in KINDS {
        let (race, classic) = (measure(kind, Rule::Race), measure(kind, Rule::Classic));
        println!(
            "{:17} {:6.2} ±{:.2} {:6.2} ±{:.2} {:9.2} {:12.2} {:9.2}",
            kind.name,
            race.gain,
            race.error,
            classic.gain,
            classic.error,
            race.improved,
            race.found,
            race.covered
        );
        faults.extend(
            (race.gain <= classic.gain)
                .then(|| format!("{}: the race does not beat the classic rule", kind.name)),
        );
        faults.extend(
            (kind.fixes == 0.0 && race.improved > 0.05)
                .then(|| format!("{}: too many false claims", kind.name)),
        );
        coverages.extend(Some(race.covered).filter(|share| share.is_finite()));
    }
    faults.extend(
        (coverages.iter().sum::<f64>() < 0.92 * coverages.len() as f64)
            .then(|| "too few intervals hold the truth".into()),
    );
    for fault in &faults {
        eprintln!("{fault}");
    }
    ExitCode::from(u8::from(args.check && !faults.is_empty()))
}
