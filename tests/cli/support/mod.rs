//! A project to run in, and a toy world: a skill passes `extra` if it says GOOD, and fails `base` if it says BAD.

mod project;
mod server;
pub mod strict;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use project::*;
pub use serde_json::{Value, json};
pub use server::*;

pub const SKILL: &str = "---\nname: demo\ndescription: Answers requests. Use when asked.\n---\n\n# Demo\n\nAnswer the request with care, in full sentences.\n\nKeep to the point, and write so that anyone can follow.\n";
pub const CHECKS: &str = "[[check]]\nname = \"base\"\ncontains = \"base=ok\"\n\n[[check]]\nname = \"extra\"\ncontains = \"extra=ok\"\n";

/// Inputs that share no word, so none is a near-duplicate of another.
pub fn input(case: usize) -> String {
    format!("q{case}a q{case}b q{case}c q{case}d q{case}e q{case}f q{case}g")
}

pub fn cases(count: usize) -> String {
    (0..count).fold("input\n".to_owned(), |rows, case| {
        rows + &input(case) + "\n"
    })
}

/// As [`cases`], with the first `sealed` of them sealed and no other.
pub fn cases_with_sealed(count: usize, sealed: usize) -> String {
    let mut rows = "input,split\n".to_owned();
    for case in 0..count {
        let side = if case < sealed { "test" } else { "train" };
        rows += &format!("{},{side}\n", input(case));
    }
    rows
}

pub fn toy_answer(call: &Call) -> Response {
    let mark = |is_ok| if is_ok { "ok" } else { "no" };
    say(format!(
        "base={} extra={}",
        mark(!call.system.contains("BAD")),
        mark(call.system.contains("GOOD"))
    ))
}

pub fn insert(text: &str) -> String {
    json!({"hypothesis": format!("Adding {text} helps"), "targets": ["extra"], "op": "insert", "find": "", "text": text}).to_string()
}

/// The proposer gives these replies in turn, and after them harmless edits that all differ.
pub fn proposing(
    replies: &[String],
    generate: impl Fn(&Call) -> Response + Send + Sync + 'static,
) -> Server {
    let (replies, asked) = (replies.to_vec(), AtomicUsize::new(0));
    Server::start(move |call| {
        if call.model != "writer" {
            return generate(call);
        }
        let turn = asked.fetch_add(1, Ordering::SeqCst);
        say(replies
            .get(turn)
            .cloned()
            .unwrap_or_else(|| insert(&format!("N{turn}"))))
    })
}

/// The toy world, with a proposer that inserts these lines in turn.
pub fn toy(lines: &[&str]) -> Server {
    proposing(
        &lines.iter().map(|line| insert(line)).collect::<Vec<_>>(),
        toy_answer,
    )
}

/// A number from 0 to 1 that depends only on `key`.
pub fn luck(key: impl std::hash::Hash) -> f64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as f64 / u64::MAX as f64
}

pub fn verdicts(answers: &[bool]) -> String {
    let entry = |(&yes, number): (&bool, usize)| json!({"question": number, "reason": "seen", "answer": if yes { "yes" } else { "no" }});
    json!({"verdicts": answers.iter().zip(1..).map(entry).collect::<Vec<_>>()}).to_string()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
