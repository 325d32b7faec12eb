//! Asks a model whether some skills are one skill.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::doubt::{Doubt, doubt};
use crate::formats;
use crate::formats::json::as_text;
use crate::model::budget::Account;
use crate::model::{Model, Request};
use crate::skill::Skill;

/// The name, description and body are the merged skill's, and matter only with `merge`.
#[derive(Deserialize, JsonSchema)]
pub struct MergeOpinion {
    #[serde(default, deserialize_with = "as_text")]
    pub reason: String,
    pub merge: bool,
    #[serde(default, deserialize_with = "as_text")]
    pub name: String,
    #[serde(default, deserialize_with = "as_text")]
    pub description: String,
    #[serde(default, deserialize_with = "as_text")]
    pub body: String,
}

pub async fn of(writer: &Model, account: &Account, parents: &[&Skill]) -> Result<MergeOpinion> {
    let skills: Value = parents
        .iter()
        .map(|parent| json!({"name": parent.name, "text": parent.text}))
        .collect();
    let request = Request {
        prompt: formats::prompt::render(include_str!("prompt.md"), json!({"skills": skills}))?,
        ..Request::default()
    };
    let answer = writer
        .ask_json(account, None, request)
        .await?
        .map_err(Doubt)?;
    match answer.objects().into_iter().next() {
        Some(opinion) => Ok(opinion),
        None => doubt("the model's reply could not be read"),
    }
}
