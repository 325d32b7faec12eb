//! Asks a model for one hypothesis, and the edit that tests it.

use std::rc::Rc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::prompt;
use super::proposal::{Proposal, Proposed, Proposer, Training};
use super::writer::Writer;
use crate::formats::json::{as_text, plain};
use crate::model::JsonReply;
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

/// A model without a schema may give one item in place of a list, so the lists take any value.
#[derive(Deserialize, JsonSchema)]
struct EditReply {
    #[serde(default, deserialize_with = "as_text")]
    hypothesis: String,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    targets: Value,
    #[serde(flatten)]
    first: Place,
    #[serde(default)]
    #[schemars(with = "Vec<Place>")]
    more: Value,
    #[serde(default, deserialize_with = "as_text")]
    example: String,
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
            let mut values = prompt::values(training);
            values["rewrite"] = json!(self.goal == Goal::Rewrite);
            values["prune"] = json!(self.goal == Goal::Shorten);
            let read = |answer: &_| self.proposal(the_one_edit(answer)?, training);
            let proposal = self
                .writer
                .propose(training, include_str!("edit.md"), values, read);
            proposal.await.map(Some)
        }
        .boxed_local()
    }
}

impl ModelProposer {
    pub fn new(writer: Rc<Writer>, goal: Goal) -> Self {
        Self { writer, goal }
    }

    fn proposal(&self, reply: EditReply, training: &Training) -> Result<Proposal, String> {
        let mut hypothesis = reply.hypothesis.clone();
        if hypothesis.trim().is_empty() {
            hypothesis = "no hypothesis given".into();
        }
        let edits = reply.edits()?;
        let is_whole = edits[0].op == Op::Replace && edits[0].find.trim().is_empty();
        let mut proposal = if self.goal == Goal::Rewrite && is_whole {
            let patch = rewritten(training.current, &edits[0].text);
            Proposal::new(Origin::Rewrite, &hypothesis, Ok(patch))
        } else {
            let patch = training.guards.patch_of(&edits, training.current);
            Proposal::new(Origin::Proposer, &hypothesis, patch)
        };
        proposal.targets = match &reply.targets {
            Value::Array(names) => names.iter().map(plain).collect(),
            name => vec![plain(name)],
        };
        let quoted = training
            .cases
            .iter()
            .filter(|it| it.case.id == reply.example);
        proposal.examples = quoted.map(|it| it.place).collect();
        Ok(proposal)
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
        edits.retain(|edit| !edit.hypothesis.is_empty());
    }
    let reason = match edits.len() {
        1 => return Ok(edits.remove(0)),
        0 if answer.reply.is_cut_off => {
            "the reply was cut off at `max_output_tokens`; keep it shorter"
        }
        0 => "the reply holds no JSON object whose `op` is insert, replace, delete or create",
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
