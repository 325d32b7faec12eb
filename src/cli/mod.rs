//! The command line: flags in, a library call, a result out. Results go to stdout, and progress to stderr.

mod audit;
mod compare;
mod curate;
mod eval;
mod export;
mod flags;
mod init;
mod lint;
mod merge;
mod output;
mod progress;
mod report;
mod run;
mod status;
mod triggers;
mod trust;
mod try_edit;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::process::sandbox::shell;
use crate::process::signals::Signals;
use crate::process::{helper, open_files, watcher};
use crate::workspace::git_writer;
use output::{Exit, Output};

/// Races edits to an agent skill, and keeps only what really helps.
#[derive(Parser)]
#[command(name = "skillrace", version, max_term_width = 110)]
#[command(
    after_help = "Exit codes: 0 done, 1 a gate failed, 2 bad usage or input, 3 no trustworthy result, 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
    /// Show on stderr all that happens, with each prompt to the proposer and its reply
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Draft a suite and settings for a skill
    Init(init::Args),
    /// Improve skills, or resume an unfinished run
    Run(run::Args),
    /// Race one edit made by you or your coding agent
    Try(try_edit::Args),
    /// Show a skill's latest run
    Report(report::Args),
    /// Take a run's result into SKILL.md
    Merge(merge::Args),
    /// Score skills without editing them; the CI gate
    Eval(eval::Args),
    /// Put the shards of an eval together
    Join(eval::JoinArgs),
    /// Compare versions, models and suites
    Compare(compare::Args),
    /// Say whether a suite can be trusted
    Audit(audit::Args),
    /// Print stored rollouts as JSON Lines or CSV
    Export(export::Args),
    /// Measure whether a description fires when it should
    Triggers(triggers::Args),
    /// Find what is wrong with skills, without a model
    Lint(lint::Args),
    /// Plan, or apply, the archiving and merging of a library's skills
    Curate(curate::Args),
    /// Bring back an archived skill, or undo a merge
    Restore(curate::RestoreArgs),
    /// Score skills again and look for drift
    Verify(verify::Args),
    /// Show runs, scores, spend and alerts
    Status,
    /// Agree to what a project's skillrace.toml asks for
    Trust(trust::Args),
    /// Print a completion script for your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the `skillrace` command with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(exit) = serve_as_helper() {
        return exit;
    }
    let cli = Cli::parse();
    open_files::raise_limit();
    let output = Output::new(cli.json);
    crate::logging::start(cli.verbose, output.bars.console());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let exit = runtime.map_err(Into::into).and_then(|runtime| {
        let exit = runtime.block_on(until_interrupted(cli.command, &output));
        // A question on the terminal may still be waiting for its answer.
        runtime.shutdown_background();
        exit
    });
    ExitCode::from(exit.unwrap_or_else(|error| output.fail(&error)) as u8)
}

/// Does a helper's work, if this process was started as one by another skillrace.
fn serve_as_helper() -> Option<ExitCode> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match arguments.as_slice() {
        [role, folder] if role == watcher::ARGUMENT => {
            helper::ignore_requests_to_end();
            watcher::watch(folder.as_ref());
            Some(ExitCode::SUCCESS)
        }
        [role, plan] if role == shell::ARGUMENT => shell::serve(plan.as_ref()),
        [role, change @ ..] if role == git_writer::ARGUMENT => {
            helper::ignore_requests_to_end();
            Some(git_writer::serve(change))
        }
        _ => None,
    }
}

/// Dropping a command's future is its clean-up: children are killed, and a branch loses its undecided commit.
async fn until_interrupted(command: Command, output: &Output) -> Result<Exit> {
    // These wait for nothing, so they could not notice a signal that was caught. They are safe to kill outright.
    if matches!(
        command,
        Command::Lint(_)
            | Command::Export(_)
            | Command::Report(_)
            | Command::Join(_)
            | Command::Status
    ) {
        return execute(command, output).await;
    }
    let mut signals = Signals::listen()?;
    let _scratch = watcher::Scratch::open();
    let exit = tokio::select! {
        exit = execute(command, output) => exit,
        () = signals.until_ended() => Ok(output.interrupted()),
    };
    if let Some(budget) = output.bars.budget() {
        budget.notifier.flush().await;
    }
    exit
}

async fn execute(command: Command, output: &Output) -> Result<Exit> {
    match command {
        Command::Init(args) => args.execute(output).await,
        Command::Run(args) => args.execute(output).await,
        Command::Try(args) => args.execute(output).await,
        Command::Report(args) => args.execute(output),
        Command::Merge(args) => args.execute(output),
        Command::Eval(args) => args.execute(output).await,
        Command::Join(args) => args.execute(output),
        Command::Compare(args) => args.execute(output).await,
        Command::Audit(args) => args.execute(output).await,
        Command::Export(args) => args.execute(output),
        Command::Triggers(args) => args.execute(output).await,
        Command::Lint(args) => args.execute(output),
        Command::Curate(args) => args.execute(output).await,
        Command::Restore(args) => args.execute(output),
        Command::Verify(args) => args.execute(output).await,
        Command::Status => status::execute(output),
        Command::Trust(args) => args.execute(output),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skillrace", &mut script);
            let script = String::from_utf8(script)?;
            output.text(&serde_json::json!({"script": script}), || script.clone())
        }
    }
}
