//! Asks a model for one hypothesis and one edit. Only training cases ever reach it.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::edit::{Change, Edit, Op};
use super::guards;
use super::record::{Iteration, Status};
use super::search::Search;
use super::sources::Candidate;
use crate::eval::{FailedOutput, Rollout};
use crate::formats;
use crate::formats::json::plain;
use crate::hash;
use crate::model::{Answer, Halt, Reply, Request};
use crate::skill::Document;
use crate::text;

const ASKS: usize = 3;
const MAX_HISTORY: usize = 30;
/// A proposer whose calls fail this many iterations in a row is not stalled but dead.
const FAILED_CALLS_OF_THE_DEAD: usize = 3;
const CALL_FAILED: &str = "the proposer's call failed";

impl Search<'_> {
    pub async fn propose(&mut self, shown: Vec<i64>, is_rewrite: bool) -> Result<Candidate, Halt> {
        self.show_progress("proposing");
        let (started, shown) = (
            Instant::now(),
            if self.options.prune {
                Vec::new()
            } else {
                shown
            },
        );
        let (mut values, mut usd, mut ask) = (self.prompt_values(&shown, is_rewrite)?, 0.0, 0);
        let candidate = loop {
            let label = format!("proposal {} {ask}", self.iterations.len());
            let seed = hash::number([&self.run.seed.to_string(), &label]) as u32;
            let request = Request {
                prompt: formats::prompt::render(include_str!("proposer.md"), &values)?,
                schema: Some(schema()),
                seed,
                ..Request::default()
            };
            let answer = self.ask_a_proposer(&label, &request).await?;
            usd += answer.as_ref().map_or(0.0, |reply| reply.usd);
            let candidate = match &answer {
                Ok(reply) => self.read_proposal(reply, is_rewrite),
                Err(cause) => self.no_edit(format!("{CALL_FAILED}: {cause}")),
            };
            ask += 1;
            match &candidate.change {
                Err(refusal) if ask < ASKS && answer.is_ok() => {
                    (values["refusal"], values["refused"]) =
                        (json!(refusal), json!(answer.ok().map(|reply| reply.text)))
                }
                _ => break candidate,
            }
        };
        self.costs.time_proposal(started.elapsed());
        let failed_before = self
            .iterations
            .iter()
            .rev()
            .take_while(|earlier| earlier.reason.starts_with(CALL_FAILED))
            .count();
        match candidate.change {
            Err(cause)
                if cause.starts_with(CALL_FAILED)
                    && failed_before + 1
                        >= FAILED_CALLS_OF_THE_DEAD.min(self.bounds.max_iterations) =>
            {
                Err(Halt::Dead(cause))
            }
            _ => Ok(Candidate {
                proposal_usd: usd,
                aim: crate::race::Aim {
                    shown,
                    ..candidate.aim
                },
                ..candidate
            }),
        }
    }

    /// The fallback is asked when the proposer fails. No model stands in for the generator or the judge.
    async fn ask_a_proposer(&self, label: &str, request: &Request) -> Result<Answer, Halt> {
        let answer = self.proposers[0]
            .ask(&self.account, Some(label), request)
            .await;
        match (self.proposers.get(1), &answer) {
            (Some(fallback), Ok(Err(cause)) | Err(Halt::Dead(cause))) => {
                self.note(&format!("asking {} instead: {cause}", fallback.name));
                fallback.ask(&self.account, Some(label), request).await
            }
            _ => answer,
        }
    }

    fn no_edit(&self, reason: String) -> Candidate {
        self.candidate("proposer", "no usable edit", Err(reason), &[], Vec::new())
    }

    fn read_proposal(&self, reply: &Reply, is_rewrite: bool) -> Candidate {
        let op_of = |object: &Value| {
            serde_json::from_value::<Op>(plain(&object["op"]).to_lowercase().into()).ok()
        };
        let mut proposals: Vec<(Op, Value)> = formats::json::objects(&reply.text)
            .into_iter()
            .filter_map(|object| Some((op_of(&object)?, object)))
            .collect();
        proposals.dedup();
        let (op, proposal) = match &proposals[..] {
            [(op, proposal)] => (*op, proposal),
            [] if reply.is_cut_off => {
                return self.no_edit(
                    "the reply was cut off at `max_output_tokens`; keep it shorter".into(),
                );
            }
            [] => {
                return self.no_edit(
                    "the reply holds no JSON object whose `op` is insert, replace or delete".into(),
                );
            }
            _ => return self.no_edit("the reply holds several edits; give one".into()),
        };
        let edit = Edit {
            op,
            find: plain(&proposal["find"]),
            text: plain(&proposal["text"]),
        };
        let is_whole = is_rewrite && op == Op::Replace && edit.find.trim().is_empty();
        let change = if is_whole {
            Ok(self.rewritten(&edit.text))
        } else {
            edit.locate(&self.text)
        };
        let change = change.and_then(|change| match self.earlier_try(&change.key(), true) {
            Some(tried) if tried.outputs > 0 => Err(format!(
                "this edit was tried already ({}); try something else",
                tried.reason
            )),
            _ => Ok(change),
        });
        let targets: Vec<String> = proposal["targets"]
            .as_array()
            .map_or(vec![plain(&proposal["targets"])], |names| {
                names.iter().map(plain).collect()
            });
        let example = self.evidence.cases().filter(|&place| {
            self.evaluator.suite.cases[self.run.train[place]].id == plain(&proposal["example"])
        });
        let hypothesis = Some(plain(&proposal["hypothesis"]))
            .filter(|words| !words.trim().is_empty())
            .unwrap_or("no hypothesis given".into());
        self.candidate(
            if is_whole { "rewrite" } else { "proposer" },
            &hypothesis,
            change,
            &targets,
            example.collect(),
        )
    }

    fn rewritten(&self, body: &str) -> Change {
        let document = Document::split(&self.text);
        let gap = &document.body
            [..document.body.len() - document.body.trim_start_matches(['\r', '\n']).len()];
        let body = Document::split(guards::without_outer_fence(body)).body;
        let body = format!("{}\n", guards::without_outer_fence(body))
            .replace("\r\n", "\n")
            .replace('\n', document.line_end());
        Change::between(&self.text, &[document.head, gap, &body].concat())
    }

    fn prompt_values(&self, shown: &[i64], is_rewrite: bool) -> Result<Value> {
        let body = Document::split(&self.text).body;
        let question = |name: &str| {
            self.evaluator
                .suite
                .checks
                .iter()
                .find(|check| check.name == name)
                .map(|check| check.spec.describe())
        };
        let checks = self
            .check_names()
            .into_iter()
            .zip(self.evidence.estimate_by_check());
        let checks: Vec<_> = checks
            .map(|(name, pct)| json!({"question": question(&name), "name": name, "pct": pct.round() as i64}))
            .collect();
        let earlier = self
            .memory
            .earlier
            .iter()
            .map(|(tried, _)| history_entry(tried, " in an earlier run"));
        let history: Vec<_> = earlier
            .chain(
                self.iterations[1..]
                    .iter()
                    .map(|tried| history_entry(tried, "")),
            )
            .collect();
        Ok(json!({
            "body": body.trim_matches(['\r', '\n']).replace("\r\n", "\n"),
            "checks": checks,
            "history": history[history.len().saturating_sub(MAX_HISTORY)..],
            "failures": self.failures(shown)?,
            "room": self.most_chars().saturating_sub(body.chars().count()),
            "rewrite": is_rewrite,
            "prune": self.options.prune,
        }))
    }

    pub fn failures(&self, ids: &[i64]) -> Result<Vec<FailedOutput>> {
        let rollouts: Vec<Option<Rollout>> = ids
            .iter()
            .map(|&id| self.lab.store.rollout(id))
            .collect::<Result<_>>()?;
        let failure = |rollout| FailedOutput::of(rollout, &self.evaluator.suite);
        Ok(rollouts.into_iter().flatten().map(failure).collect())
    }
}

fn history_entry(tried: &Iteration, when: &str) -> Value {
    let moved = tried
        .moved
        .iter()
        .map(|(check, points)| format!(", {points:+.0} points of the total from `{check}`"))
        .collect::<String>();
    let outcome = match tried.status {
        Some(Status::Keep) => format!("kept{when}{moved}"),
        Some(Status::Discard) => format!("dropped{when} ({}{moved})", tried.reason),
        _ => format!("not testable ({})", text::one_line(&tried.reason, 160)),
    };
    let parts = tried
        .change
        .iter()
        .flat_map(|change| [("removed", &change.removed), ("added", &change.added)])
        .filter(|part| !part.1.trim().is_empty());
    let edit: Vec<String> = parts
        .map(|(verb, text)| format!("{verb}: {}", text::one_line(text, 200)))
        .collect();
    json!({"outcome": outcome, "hypothesis": text::one_line(&tried.hypothesis, 200), "edit": edit.join("; ")})
}

fn schema() -> Value {
    let text = json!({"type": "string"});
    let op = json!({"type": "string", "enum": ["insert", "replace", "delete"]});
    formats::json::object_schema(
        json!({"hypothesis": text, "targets": {"type": "array", "items": text}, "op": op, "find": text, "text": text, "example": text}),
    )
}
