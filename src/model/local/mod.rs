//! `local:` models, which run in this process.

mod files;
mod llama;
mod prompt;
mod worker;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::{OnceCell, oneshot};

use super::connect::Sampling;
use super::price::Price;
use super::reasoning::{self, Raw};
use super::{Backend, Failure, Fault, Reply, Request, Usage};
use files::Origin;
use prompt::Prompter;

const DEFAULT_TEMPERATURE: f64 = 0.7;

/// Each set of weights is loaded once, however many roles and skills use it.
#[derive(Default)]
pub struct Engines(RefCell<HashMap<String, Rc<Engine>>>);

struct Engine {
    origin: Origin,
    loaded: OnceCell<Result<Loaded, String>>,
}

struct Loaded {
    prompter: Prompter,
    context: usize,
    jobs: mpsc::Sender<worker::Job>,
}

pub struct LocalModel {
    engine: Rc<Engine>,
    price: Price,
    sampling: Sampling,
}

impl Engines {
    pub(super) fn model(
        &self,
        name: &str,
        dir: &Path,
        price: Price,
        sampling: Sampling,
    ) -> Result<LocalModel> {
        let origin = Origin::named(name, dir)?;
        let engine = self
            .0
            .borrow_mut()
            .entry(format!("{origin:?}"))
            .or_insert(
                Engine {
                    origin,
                    loaded: OnceCell::new(),
                }
                .into(),
            )
            .clone();
        Ok(LocalModel {
            engine,
            price,
            sampling,
        })
    }
}

impl Engine {
    async fn load(&self) -> Result<Loaded> {
        let config = llama::Config::read(&self.origin.file("config.json").await?)?;
        let prompter = Prompter::load(&self.origin).await?;
        let (context, model) = (
            config.max_position_embeddings,
            llama::Llama::load(config, &self.origin.weights().await?)?,
        );
        Ok(Loaded {
            context,
            jobs: worker::start(model, prompter.end_tokens()),
            prompter,
        })
    }
}

#[async_trait(?Send)]
impl Backend for LocalModel {
    async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let loaded = self
            .engine
            .loaded
            .get_or_init(|| async {
                self.engine
                    .load()
                    .await
                    .map_err(|error| format!("{error:#}"))
            })
            .await;
        let loaded = loaded
            .as_ref()
            .map_err(|cause| Failure::free(Fault::Fatal, cause))?;
        let rejected = |cause: String| Failure::free(Fault::Rejected, cause);
        if !request.images.is_empty() {
            return Err(rejected("a `local:` model cannot see images".into()));
        }
        let (prefix, rest) = loaded
            .prompter
            .encode(&request.system, &request.prompt)
            .map_err(|error| rejected(format!("{error:#}")))?;
        let input = prefix.len() + rest.len();
        let room = loaded.context.checked_sub(input + 1).ok_or_else(|| {
            rejected(format!(
                "the prompt's {input} tokens are too long for the model"
            ))
        })?;
        let (reply_to, reply) = oneshot::channel();
        let (max_tokens, temperature) = (
            (room + 1).min(self.sampling.max_tokens as usize),
            self.sampling.temperature.unwrap_or(DEFAULT_TEMPERATURE),
        );
        loaded
            .jobs
            .send(worker::Job {
                prefix,
                rest,
                max_tokens,
                temperature,
                seed: request.seed.into(),
                reply_to,
            })
            .ok();
        let tokens = reply.await.map_err(|_| {
            Failure::free(
                Fault::Fatal,
                "the model stopped; its weights may not match its config.json",
            )
        })?;
        let text = loaded
            .prompter
            .decode(&tokens)
            .map_err(|error| rejected(format!("{error:#}")))?;
        let usage = Usage {
            input: input as u64,
            output: tokens.len() as u64,
            ..Usage::default()
        };
        let raw = Raw {
            content: &text,
            is_cut_off: tokens.len() >= max_tokens,
            ..Raw::default()
        };
        let answer = reasoning::answer_in(&raw, request).map_err(|cause| Failure {
            usd: self.usd(&usage),
            ..rejected(cause.to_owned())
        })?;
        Ok(Reply {
            text: loaded.prompter.without_control_tokens(answer),
            is_cut_off: raw.is_cut_off,
            usage: Some(usage),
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
        Some(self.sampling.temperature.unwrap_or(DEFAULT_TEMPERATURE))
    }

    fn may_cost_more(&self) -> bool {
        false
    }
}
