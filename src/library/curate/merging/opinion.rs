//! Asks a model whether some skills are one skill.

use anyhow::Result;
use serde_json::{Value, json};

use super::doubt::{Doubt, doubt};
use crate::formats;
use crate::formats::json::{object_schema, plain};
use crate::model::budget::Account;
use crate::model::{Model, Request};
use crate::skill::Skill;

/// The name, description and body are the merged skill's, and matter only with `merge`.
pub struct MergeOpinion {
    pub reason: String,
    pub merge: bool,
    pub name: String,
    pub description: String,
    pub body: String,
}

pub async fn of(writer: &Model, account: &Account, parents: &[&Skill]) -> Result<MergeOpinion> {
    let skills: Value = parents
        .iter()
        .map(|parent| json!({"name": parent.name, "text": parent.text}))
        .collect();
    let schema = object_schema(json!({
        "reason": {"type": "string"},
        "merge": {"type": "boolean"},
        "name": {"type": "string"},
        "description": {"type": "string"},
        "body": {"type": "string"},
    }));
    let request = Request {
        prompt: formats::prompt::render(include_str!("prompt.md"), json!({"skills": skills}))?,
        schema: Some(schema),
        ..Request::default()
    };
    ask(writer, account, &request).await
}

async fn ask(writer: &Model, account: &Account, request: &Request) -> Result<MergeOpinion> {
    let reply = writer.ask(account, None, request).await?.map_err(Doubt)?;
    for object in formats::json::objects(&reply.text) {
        if let Some(merge) = object["merge"].as_bool() {
            return Ok(MergeOpinion {
                reason: plain(&object["reason"]),
                merge,
                name: plain(&object["name"]),
                description: plain(&object["description"]),
                body: plain(&object["body"]),
            });
        }
    }
    doubt("the model's reply could not be read")
}
