//! Asks a model for a description under which the skill would have been chosen rightly.

use std::rc::Rc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::proposal::{Proposal, Proposed, Proposer, Training};
use super::writer::{self, Refusal, Writer};
use crate::model::{JsonReply, Model};
use crate::optimize::guards::MAX_DESCRIPTION_CHARS;
use crate::optimize::record::Origin;
use crate::skill::patch::{Patch, Texts};
use crate::skill::{Document, MAIN_FILE, Snapshot};
use crate::text;

pub struct Descriptions(pub Rc<Writer>);

#[derive(Deserialize, JsonSchema)]
struct DescriptionReply {
    description: String,
}

impl Proposer for Descriptions {
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a> {
        async move {
            if training.failures.is_empty() {
                return Ok(None);
            }
            let values = values(training);
            let request_for = |_: &Model, refusal: Option<&Refusal>| {
                writer::request(include_str!("description.md"), &values, refusal)
            };
            let read = |answer: &_| proposal(answer, training.current);
            self.0.propose(training, request_for, read).await.map(Some)
        }
        .boxed_local()
    }
}

fn values(training: &Training) -> Value {
    let document = Document::split(&training.current.text);
    let mut mistakes = Vec::new();
    for failure in &training.failures {
        let query = text::one_line(&failure.input, 600);
        mistakes.push(format!("{query}\n  {}", failure.reasons.join("; ")));
    }
    let raced = training.iterations.iter().filter(|it| it.patch.is_some());
    let tried: Vec<&str> = raced.map(|it| it.hypothesis.as_str()).collect();
    json!({
        "body": document.body.trim(),
        "description": document.description(),
        "mistakes": mistakes.join("\n"),
        "tried": tried.join("\n"),
        "max_chars": MAX_DESCRIPTION_CHARS,
    })
}

fn proposal(answer: &JsonReply<DescriptionReply>, current: &Snapshot) -> Result<Proposal, String> {
    let reply = answer.objects().into_iter().next();
    let reply = reply.ok_or("the reply holds no JSON object with a `description`")?;
    let description = text::one_line(&reply.description, usize::MAX);
    let edited = Document::split(&current.text).with_field("description", &description);
    let after = Texts::from([(MAIN_FILE.into(), Some(edited))]);
    let patch = Patch::between(&current.texts([MAIN_FILE]), &after);
    Ok(Proposal::new(Origin::Proposer, &description, Ok(patch)))
}
