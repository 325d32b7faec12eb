//! The model that writes a suite, and how it is asked.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::error::NoResult;
use crate::eval::Lab;
use crate::formats;
use crate::formats::json::object_schema;
use crate::model::budget::Account;
use crate::model::{Model, Request};
use crate::skill::Skill;
use crate::store::{Kind, Summary};

/// After this many calls in a row that bring nothing, the model is given up on.
pub const MAX_FRUITLESS_CALLS: usize = 3;

pub struct Drafter<'a> {
    pub lab: &'a Lab,
    pub skill: &'a Skill,
    account: Account,
    writer: Rc<Model>,
    /// Whether the model that will answer the cases has tools and files.
    is_for_agent: bool,
}

impl<'a> Drafter<'a> {
    pub fn start(lab: &'a Lab, skill: &'a Skill) -> Result<Self> {
        let settings = lab.settings(skill)?;
        let writer = lab
            .writer(&settings)
            .context("init needs a model, unless it is given --template")?;
        let model = settings.model.unwrap_or_default();
        let notice = format!("drafting with {}", writer.name);
        lab.watcher.note(&skill.name, &notice);
        Ok(Self {
            lab,
            skill,
            account: lab.start_job(Kind::Init, skill)?,
            writer,
            is_for_agent: crate::settings::is_program(&model),
        })
    }

    pub fn finish(&self) -> Result<()> {
        let summary = Summary::default();
        self.lab.store.finish_job(self.account.job, &summary)
    }

    /// Fills `draft.md` with `values`, and asks for the list `name` of objects that have these
    /// `properties`.
    pub async fn ask_for_list(
        &self,
        mut values: Value,
        name: &str,
        properties: Value,
    ) -> Result<Vec<Value>> {
        values["skill"] = self.skill.text.as_str().into();
        values["is_agent"] = self.is_for_agent.into();
        let list = json!({"type": "array", "items": object_schema(properties)});
        let request = Request {
            prompt: formats::prompt::render(include_str!("draft.md"), values)?,
            schema: Some(object_schema(json!({name: list}))),
            seed: rand::random(),
            ..Request::default()
        };
        let answer = self
            .writer
            .ask_json::<Value>(&self.account, None, request)
            .await?;
        let answer = answer.map_err(NoResult)?;
        let items = answer.items(name);
        if items.is_empty() && answer.reply.is_cut_off {
            let cause = answer.reply.cut_off_cause();
            bail!(NoResult(format!(
                "{} wrote no {name}: {cause}",
                self.writer.name
            )));
        }
        Ok(items)
    }

    pub fn wrote_no(&self, what: &str) -> anyhow::Error {
        let message = format!(
            "{} wrote no usable {what}; \
             name a stronger model with --proposer, or start from --template",
            self.writer.name
        );
        NoResult(message).into()
    }
}
