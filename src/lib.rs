//! An autoresearch engine for agent skills: it races edits to a skill, and keeps only what really
//! helps.
//!
//! The product is the `skillrace` command, which [`main`] runs. Two parts serve on their own, since
//! they do no I/O: [`race`] decides whether to keep an edit, and [`stats`] gives scores and gains
//! their intervals.

#![warn(missing_docs)]

mod audit;
mod cli;
mod compare;
mod draft;
mod error;
mod eval;
mod export;
mod file_io;
mod formats;
mod gate;
mod hash;
mod library;
mod logging;
mod model;
mod optimize;
mod process;
pub mod race;
mod report;
mod secrets;
mod settings;
mod skill;
pub mod stats;
mod status;
mod store;
mod suite;
mod text;
mod triggers;
mod verify;
mod words;
mod workspace;

pub use cli::main;

/// Property tests try the same inputs on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 512,
        ..Config::default()
    }
}
