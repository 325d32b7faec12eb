//! Asks a model for one hypothesis, and the edit that tests it.

use std::rc::Rc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::proposal::{Proposal, Proposed, Proposer, Training};
use super::writer::{self, Refusal, Writer};
use super::{agent, prompt};
use crate::formats::json::{self, as_text, plain};
use crate::model::{JsonReply, Model, Request};
use crate::optimize::edit::{Edit, Op};
use crate::optimize::record::Origin;
use crate::optimize::wording::without_outer_fence;
use crate::skill::patch::{Patch, Texts};
use crate::skill::{Document, Snapshot};

/// One hypothesis that needs more places than this is several.
const MAX_PLACES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Mend,
    Shorten,
    /// The whole body anew, as the first edit only.
    Rewrite,
}

pub struct ModelProposer {
    writer: Rc<Writer>,
    goal: Goal,
}

/// What a reply says beside its edit. The notes come first, so that a model thinks before it edits.
/// One without a schema may give one item in place of a list, so the lists take any value.
#[derive(Default, Deserialize, JsonSchema)]
struct Reasons {
    #[serde(default, deserialize_with = "as_text")]
    notes: String,
    #[serde(default, deserialize_with = "as_text")]
    hypothesis: String,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    targets: Value,
    #[serde(default, deserialize_with = "as_text")]
    example: String,
}

#[derive(Deserialize, JsonSchema)]
struct EditReply {
    #[serde(flatten)]
    reasons: Reasons,
    #[serde(flatten)]
    first: Place,
    #[serde(default)]
    #[schemars(with = "Vec<Place>")]
    more: Value,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Place {
    #[serde(default, deserialize_with = "as_text")]
    file: String,
    #[serde(deserialize_with = "op_in_any_case")]
    op: Op,
    #[serde(default, deserialize_with = "as_text")]
    find: String,
    #[serde(default, deserialize_with = "as_text")]
    text: String,
}

fn op_in_any_case<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Op, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map_err(serde::de::Error::custom)
}

impl Proposer for ModelProposer {
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a> {
        async move {
            if self.goal == Goal::Rewrite && training.iterations.len() > 1 {
                return Ok(None);
            }
            let request_for =
                |model: &Model, refusal: Option<&Refusal>| self.request(training, model, refusal);
            let read = |answer: &_| self.read(answer, training);
            let mut proposal = self.writer.propose(training, request_for, read).await?;
            // It is shown no failures then, so it has nothing to put in their place.
            if self.goal == Goal::Shorten {
                proposal.notes = None;
            }
            Ok(Some(proposal))
        }
        .boxed_local()
    }

    /// Not from an agent: its whole files would undo the edit that is being raced, if that is kept.
    fn ask_ahead(&self, training: &Training) -> Option<LocalBoxFuture<'static, ()>> {
        if self.goal == Goal::Rewrite || self.writer.model.is_agent() {
            return None;
        }
        let request = self.request(training, &self.writer.model, None).ok()?;
        Some(self.writer.ask_ahead::<EditReply>(training, request))
    }
}

impl ModelProposer {
    pub fn new(writer: Rc<Writer>, goal: Goal) -> Self {
        Self { writer, goal }
    }

    fn request(
        &self,
        training: &Training,
        model: &Model,
        refusal: Option<&Refusal>,
    ) -> Result<Request> {
        let mut values = prompt::values(training);
        values["rewrite"] = json!(self.goal == Goal::Rewrite);
        values["prune"] = json!(self.goal == Goal::Shorten);
        values["is_agent"] = json!(model.is_agent());
        let mut request = writer::request(include_str!("edit.md"), &values, refusal)?;
        if model.is_agent() {
            request.task = Some(agent::task(training, &request.prompt, &values["history"]));
        }
        Ok(request)
    }

    /// The files that an agent has changed are its edit. Without any, the edit is in the reply.
    fn read(&self, answer: &JsonReply<EditReply>, training: &Training) -> Result<Proposal, String> {
        let mut models = [Some(&self.writer.model), self.writer.fallback.as_ref()]
            .into_iter()
            .flatten();
        if !models.any(|model| model.is_agent()) {
            return self.proposal(the_one_edit(answer)?, training);
        }
        let mut proposal = match agent::patch(&answer.reply, training)? {
            Some(patch) => {
                let last = json::objects(&answer.reply.text).pop();
                let reasons = last.and_then(|object| Reasons::deserialize(object).ok());
                reasons
                    .unwrap_or_default()
                    .proposal(Origin::Proposer, Ok(patch), training)
            }
            None => self.proposal(the_one_edit(answer)?, training)?,
        };
        proposal.notes = agent::notes(&answer.reply).or(proposal.notes);
        Ok(proposal)
    }

    fn proposal(&self, reply: EditReply, training: &Training) -> Result<Proposal, String> {
        let edits = reply.edits()?;
        let Edit { op, find, text, .. } = &edits[0];
        let mut origin = Origin::Proposer;
        let is_out_of_reach = *op == Op::None && edits.len() == 1;
        let patch = if is_out_of_reach {
            Err("the proposer says that this is not the skill's fault".into())
        } else if self.goal == Goal::Rewrite && *op == Op::Replace && find.trim().is_empty() {
            origin = Origin::Rewrite;
            Ok(rewritten(training.current, text))
        } else {
            training.guards.patch_of(&edits, training.current)
        };
        let mut proposal = reply.reasons.proposal(origin, patch, training);
        proposal.is_out_of_reach = is_out_of_reach;
        Ok(proposal)
    }
}

impl Reasons {
    fn proposal(
        self,
        origin: Origin,
        patch: Result<Patch, String>,
        training: &Training,
    ) -> Proposal {
        let mut proposal = Proposal::new(origin, &self.hypothesis, patch);
        if self.hypothesis.trim().is_empty() {
            proposal.hypothesis = "no hypothesis given".into();
        }
        proposal.targets = match &self.targets {
            Value::Array(names) => names.iter().map(plain).collect(),
            name => vec![plain(name)],
        };
        let quoted = training
            .cases
            .iter()
            .filter(|it| it.case.id == self.example);
        proposal.examples = quoted.map(|it| it.place).collect();
        proposal.notes = Some(self.notes);
        proposal
    }
}

impl EditReply {
    fn edits(&self) -> Result<Vec<Edit>, String> {
        let more = match &self.more {
            Value::Array(places) => places.as_slice(),
            Value::Object(_) => std::slice::from_ref(&self.more),
            _ => &[],
        };
        if more.len() >= MAX_PLACES {
            return Err(format!("an edit changes at most {MAX_PLACES} places"));
        }
        let mut edits = vec![self.first.clone().into_edit()];
        for place in more {
            let place = Place::deserialize(place);
            edits.push(
                place
                    .map_err(|error| format!("an item of `more` is no edit: {error}"))?
                    .into_edit(),
            );
        }
        Ok(edits)
    }
}

impl Place {
    fn into_edit(self) -> Edit {
        Edit {
            file: self.file,
            op: self.op,
            find: self.find,
            text: self.text,
        }
    }
}

fn the_one_edit(answer: &JsonReply<EditReply>) -> Result<EditReply, String> {
    let mut edits = answer.objects();
    if answer.reply.is_cut_off {
        // Where the outer object never closes, an item of `more` would pass for the whole edit.
        edits.retain(|edit| !edit.reasons.hypothesis.is_empty());
    }
    let reason = match edits.len() {
        1 => return Ok(edits.remove(0)),
        0 if answer.reply.is_cut_off => {
            "the reply was cut off at `max_output_tokens`; keep it shorter"
        }
        0 => "the reply holds no JSON object whose `op` is insert, replace, delete, create or none",
        _ => "the reply holds several edits; give one",
    };
    Err(reason.into())
}

/// Puts `body` under the frontmatter, whatever fences or frontmatter of its own it came with.
fn rewritten(current: &Snapshot, body: &str) -> Patch {
    let document = Document::split(&current.text);
    let old_body = document.body.trim_start_matches(['\r', '\n']);
    let opening = &current.text[..current.text.len() - old_body.len()];
    let body = without_outer_fence(Document::split(without_outer_fence(body)).body);
    let body = format!("{body}\n")
        .replace("\r\n", "\n")
        .replace('\n', document.line_end());
    let name = current.main_file();
    let after = Texts::from([(name.to_owned(), Some(format!("{opening}{body}")))]);
    Patch::between(&current.texts([name]), &after)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reply;

    fn read(text: &str, is_cut_off: bool) -> Result<Vec<Edit>, String> {
        let reply = Reply {
            text: text.into(),
            is_cut_off,
            ..Reply::default()
        };
        the_one_edit(&JsonReply::new(reply))?.edits()
    }

    #[test]
    fn further_places_belong_to_the_same_edit() {
        let reply = r#"{"op": "Insert", "text": 5, "more": [{"file": "a.md", "op": "delete"}]}"#;
        let edits = read(reply, false).unwrap();
        assert_eq!(edits[0].text, "5");
        assert_eq!(edits[1].file, "a.md");
    }

    #[test]
    fn half_an_edit_is_none() {
        let reply =
            r#"{"hypothesis": "h", "op": "insert", "more": [{"op": "delete", "find": "x"}, {"#;
        assert!(read(reply, true).unwrap_err().contains("cut off"));
        let reply = r#"{"op": "insert", "text": "a", "more": [{"op": "move"}]}"#;
        assert!(read(reply, false).unwrap_err().contains("`more`"));
    }
}
