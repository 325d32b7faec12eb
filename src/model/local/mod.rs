//! `local:` models, which run in this process.
//!
//! `prompt` turns a request into tokens. The `worker` thread runs them through `llama`, in one
//! batch with every other open request, and samples the reply.

mod attention;
mod config;
mod engine;
mod files;
mod hub;
mod kv_cache;
mod llama;
mod prompt;
mod worker;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::oneshot;

use super::backend::{Backend, FailedAttempt, Fault};
use super::price::Price;
use super::reasoning::{self, Raw};
use super::reply::{Reply, Usage};
use super::request::{Request, Sampling};
use engine::{Engine, LoadedEngine};
use files::ModelFiles;
use worker::GenerationRequest;

const DEFAULT_TEMPERATURE: f64 = 0.7;

/// Each set of weights is loaded once, however many roles and skills use it.
#[derive(Default)]
pub struct Engines {
    by_files: RefCell<HashMap<ModelFiles, Rc<Engine>>>,
}

pub struct LocalModel {
    engine: Rc<Engine>,
    price: Price,
    sampling: Sampling,
}

/// All that the model wrote, its reasoning and control tokens included.
struct Generated {
    text: String,
    usage: Usage,
    is_cut_off: bool,
}

impl Engines {
    pub(super) fn model(
        &self,
        name: &str,
        dir: &Path,
        price: Price,
        sampling: Sampling,
    ) -> Result<LocalModel> {
        let files = ModelFiles::named(name, dir)?;
        let mut engines = self.by_files.borrow_mut();
        let engine = engines
            .entry(files.clone())
            .or_insert_with(|| Rc::new(Engine::new(files)));
        Ok(LocalModel {
            engine: Rc::clone(engine),
            price,
            sampling,
        })
    }
}

impl LocalModel {
    fn temperature_in_use(&self) -> f64 {
        self.sampling.temperature.unwrap_or(DEFAULT_TEMPERATURE)
    }

    async fn generate(
        &self,
        engine: &LoadedEngine,
        request: &Request,
    ) -> Result<Generated, FailedAttempt> {
        let prompt = engine
            .tokenizer
            .encode(&request.system, &request.prompt)
            .map_err(rejected)?;
        let input_tokens = prompt.prefix.len() + prompt.rest.len();
        if input_tokens >= engine.context_length {
            let cause = format!("the prompt's {input_tokens} tokens are too long for the model");
            return Err(rejected(cause));
        }
        let room = engine.context_length - input_tokens;
        let max_tokens = room.min(self.sampling.max_tokens as usize);

        let (reply_to, reply) = oneshot::channel();
        let generation = GenerationRequest {
            prefix: prompt.prefix,
            rest: prompt.rest,
            max_tokens,
            temperature: self.temperature_in_use() as f32,
            seed: request.seed.into(),
            reply_to,
        };
        // If the worker has stopped, `reply_to` is dropped here, and the wait below fails.
        engine.worker.send(generation).ok();
        let Ok(tokens) = reply.await else {
            let cause = "the model stopped; its weights may not match its config.json";
            return Err(fatal(cause));
        };

        Ok(Generated {
            text: engine.tokenizer.decode(&tokens).map_err(rejected)?,
            usage: Usage {
                input: input_tokens as u64,
                output: tokens.len() as u64,
                ..Usage::default()
            },
            is_cut_off: tokens.len() >= max_tokens,
        })
    }
}

#[async_trait(?Send)]
impl Backend for LocalModel {
    async fn send(&self, request: &Request) -> Result<Reply, FailedAttempt> {
        let engine = self.engine.loaded().await.map_err(fatal)?;
        if !request.images.is_empty() {
            return Err(rejected("a `local:` model cannot see images"));
        }
        let generated = self.generate(engine, request).await?;
        let raw = Raw {
            content: &generated.text,
            is_cut_off: generated.is_cut_off,
            ..Raw::default()
        };
        let answer = reasoning::answer_in(&raw, request).map_err(|cause| FailedAttempt {
            usd: self.usd(&generated.usage),
            ..rejected(cause)
        })?;
        Ok(Reply {
            text: engine.tokenizer.without_control_tokens(answer),
            is_cut_off: generated.is_cut_off,
            usage: Some(generated.usage),
            ..Reply::default()
        })
    }

    fn worst_usd(&self, request: &Request) -> f64 {
        self.price.worst_case(request, self.sampling.max_tokens)
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        self.price.of(usage)
    }

    fn temperature(&self) -> Option<f64> {
        Some(self.temperature_in_use())
    }

    fn may_cost_more(&self) -> bool {
        false
    }
}

/// This request cannot be answered, but others can.
fn rejected(cause: impl Display) -> FailedAttempt {
    FailedAttempt::free(Fault::Rejected, format!("{cause:#}"))
}

/// No request can be answered.
fn fatal(cause: impl Display) -> FailedAttempt {
    FailedAttempt::free(Fault::Fatal, format!("{cause:#}"))
}
