//! Asks a model for a proposal, again if that is refused, and another model if the first fails.

use std::rc::Rc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::proposal::{Proposal, Training};
use crate::eval::{Evaluator, Lab, Watcher};
use crate::model::{Answer, Halt, JsonReply, Model, Request, Role};
use crate::optimize::record::Origin;
use crate::{formats, hash};

const ASKS: usize = 3;
/// A proposer whose calls fail this many iterations in a row is not stalled but dead.
const FAILED_CALLS_OF_THE_DEAD: usize = 3;
/// Up to here a prompt changes only when an edit is kept.
const END_OF_THE_SKILL: &str = "# The checks\n";
const CALL_FAILED: &str = "the proposer's call failed";

/// Why the last reply could not be used.
#[derive(Serialize)]
pub struct Refusal {
    reason: String,
    reply: String,
}

pub struct Writer {
    pub model: Rc<Model>,
    /// No model stands in for the generator or the judge, whose results must stay comparable.
    pub fallback: Option<Rc<Model>>,
    watcher: Rc<dyn Watcher>,
    skill_name: String,
}

impl Writer {
    /// `None` if the settings name no model that can write.
    pub fn of(lab: &Lab, evaluator: &Evaluator) -> Result<Option<Self>> {
        let settings = &evaluator.settings;
        let Some(name) = settings.proposer_name()? else {
            return Ok(None);
        };
        let connect = |name: &str| lab.model(name, Role::Proposer, settings);
        Ok(Some(Self {
            model: connect(name)?,
            fallback: settings
                .fallback_proposer
                .as_deref()
                .map(connect)
                .transpose()?,
            watcher: lab.watcher.clone(),
            skill_name: evaluator.skill.name.clone(),
        }))
    }

    /// Asks with what `request_for` makes for a model, and has `read` turn the reply into a proposal.
    pub async fn propose<T: DeserializeOwned + JsonSchema>(
        &self,
        training: &Training<'_>,
        request_for: impl Fn(&Model, Option<&Refusal>) -> Result<Request>,
        read: impl Fn(&JsonReply<T>) -> Result<Proposal, String>,
    ) -> Result<Proposal, Halt> {
        let mut last = no_edit(String::new());
        let mut refused = None;
        let mut usd = 0.0;
        for ask in 0..ASKS {
            let label = label_of(training, ask);
            let request_for = |model: &Model| request_for(model, refused.as_ref());
            let answer = match self.ask::<T>(training, &label, request_for).await? {
                Ok(answer) => answer,
                Err(cause) => {
                    last = after_failed_call(training, &cause)?;
                    break;
                }
            };
            usd += answer.reply.usd;
            // Its reasoning has used up the cap, and would again.
            if answer.reply.is_cut_off && answer.reply.text.is_empty() {
                let account = training.account;
                account.budget.store.forget_reply(account.job, &label)?;
                last = after_failed_call(training, answer.reply.cut_off_cause())?;
                break;
            }
            last = read(&answer).unwrap_or_else(no_edit);
            let Some(refusal) = refusal(training, &last) else {
                break;
            };
            tracing::debug!("{label} is refused: {refusal}");
            refused = Some(Refusal {
                reason: refusal.clone(),
                reply: answer.reply.text,
            });
            last.patch = Err(refusal);
        }
        last.usd = usd;
        Ok(last)
    }

    /// The first request of [`Self::propose`], to be run beside other work. If it fails, that asks again.
    pub fn ask_ahead<T: DeserializeOwned + JsonSchema>(
        &self,
        training: &Training,
        request: Request,
    ) -> LocalBoxFuture<'static, ()> {
        let label = label_of(training, 0);
        let request = seeded(request, training, &label);
        let model = self.model.clone();
        let account = training.account.clone();
        async move {
            model
                .ask_json::<T>(&account, Some(&label), request)
                .await
                .ok();
        }
        .boxed_local()
    }

    async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        training: &Training<'_>,
        label: &str,
        request_for: impl Fn(&Model) -> Result<Request>,
    ) -> Result<Answer<JsonReply<T>>, Halt> {
        let account = training.account;
        let request = seeded(request_for(&self.model)?, training, label);
        let mut answer = self.model.ask_json(account, Some(label), request).await;
        if let Some(fallback) = &self.fallback
            && let Ok(Err(cause)) | Err(Halt::Dead(cause)) = &answer
        {
            let line = format!("asking {} instead: {cause}", fallback.name);
            self.watcher.note(&self.skill_name, &line);
            let request = seeded(request_for(fallback)?, training, label);
            answer = fallback.ask_json(account, Some(label), request).await;
        }
        if let Ok(Ok(answer)) = &answer {
            tracing::debug!("{label}, the reply:\n{}", answer.reply.text);
        }
        answer
    }
}

/// A request whose prompt is `template`, filled with `values` and `refusal`.
pub fn request(template: &str, values: &Value, refusal: Option<&Refusal>) -> Result<Request> {
    let mut values = values.clone();
    values["refusal"] = json!(refusal);
    let prompt = formats::prompt::render(template, &values)?;
    Ok(Request {
        stable_prompt_bytes: prompt.find(END_OF_THE_SKILL).unwrap_or(0),
        prompt,
        ..Request::default()
    })
}

fn label_of(training: &Training, ask: usize) -> String {
    format!("proposal {} {ask}", training.iterations.len())
}

/// Ready to be sent, and in the log.
fn seeded(mut request: Request, training: &Training, label: &str) -> Request {
    tracing::debug!("{label}, the prompt:\n{}", request.prompt);
    request.seed = hash::number([&training.seed.to_string(), label]) as u32;
    request
}

fn refusal(training: &Training, proposal: &Proposal) -> Option<String> {
    match training.earlier_race(&proposal.key) {
        Some(tried) if proposal.patch.is_ok() => Some(format!(
            "this edit was tried already ({}); try something else",
            tried.reason
        )),
        _ => training.refusal(proposal),
    }
}

fn no_edit(reason: String) -> Proposal {
    Proposal::new(Origin::Proposer, "no usable edit", Err(reason))
}

fn after_failed_call(training: &Training, cause: &str) -> Result<Proposal, Halt> {
    let reason = format!("{CALL_FAILED}: {cause}");
    let newest_first = training.iterations.iter().rev();
    let failed = 1 + newest_first
        .take_while(|it| it.reason.starts_with(CALL_FAILED))
        .count();
    if failed >= FAILED_CALLS_OF_THE_DEAD.min(training.max_iterations) {
        return Err(Halt::Dead(reason));
    }
    Ok(no_edit(reason))
}
