//! From a name such as `openai:gpt-5-mini` to a model that is ready to call.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::agent::{Agent, Program};
use super::budget::Budget;
use super::price::Price;
use super::throttle::Throttle;
use super::{Backend, Model, Role, http, secrets};
use crate::settings::Settings;

/// Leaves room for reasoning, which is billed as output and counts against the cap.
const DEFAULT_MAX_TOKENS: u32 = 4096;
const DEFAULT_CONCURRENCY: usize = 16;
const DEFAULT_AGENT_CONCURRENCY: usize = 4;
const MAX_CONCURRENCY: usize = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_OUTAGE_WAIT: Duration = Duration::from_secs(90);
/// A subscription has no price, so only this stands between a run and the week's quota.
const DEFAULT_AGENT_CALLS: u64 = 300;

/// How a model is to answer.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub max_tokens: u32,
    pub temperature: Option<f64>,
    pub timeout: Duration,
}

/// The models of one command. Skills that use the same provider share its limits.
#[derive(Default)]
pub struct Models {
    connected: RefCell<HashMap<String, Rc<Model>>>,
    throttles: RefCell<HashMap<String, Rc<Throttle>>>,
    claude_is_free: Rc<Cell<bool>>,
    #[cfg(feature = "local")]
    engines: super::local::Engines,
}

impl Models {
    pub fn connect(
        &self,
        name: &str,
        role: Role,
        settings: &Settings,
        budget: &Budget,
    ) -> Result<Rc<Model>> {
        // A resumed run may be sampled otherwise than its project's other skills.
        let sampled = (
            settings.temperature.map(|it| it.0),
            settings.max_answer_tokens,
        );
        let key = format!("{name} {role:?} {:?} {sampled:?}", settings.project_dir);
        if let Some(model) = self.connected.borrow().get(&key) {
            return Ok(model.clone());
        }
        let (provider, model) = name.split_once(':').unwrap_or((name, ""));
        secrets::learn_from(settings, provider);
        let shown_name = crate::secrets::hide_in_model_name(name);
        let is_answering = role == Role::Model;
        let sampling = Sampling {
            max_tokens: settings
                .max_answer_tokens
                .filter(|_| is_answering)
                .or(settings.max_output_tokens)
                .map_or(DEFAULT_MAX_TOKENS, Into::into),
            temperature: settings
                .temperature
                .filter(|_| is_answering)
                .map(|temperature| temperature.0),
            timeout: settings
                .timeout
                .map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        };
        let stated_price = settings.prices.get(name).map(|&entry| Price::from(entry));
        let mut lane = provider.to_owned();
        let backend: Rc<dyn Backend> = if let Some(program) =
            Program::named(provider, model, settings.dir_of(name))?
        {
            Rc::new(Agent::new(
                program,
                stated_price,
                settings,
                sampling,
                &self.claude_is_free,
            )?)
        } else if model.is_empty() {
            bail!(
                "`{name}` is no model's name; write it as provider:model, such as `openai:gpt-5-mini`"
            )
        } else if provider == "local" {
            self.local(
                model,
                stated_price.unwrap_or_default(),
                settings.dir_of(name),
                sampling,
            )?
        } else {
            let provider = settings.provider(provider)?;
            let price = stated_price.or_else(|| provider.is_on_this_machine().then(Price::default));
            let price = price
                .or_else(|| Price::bundled(&provider.name, model))
                .with_context(|| no_price(name))?;
            lane = provider.base_url.to_string();
            Rc::new(http::Server::new(provider, model, price, sampling)?)
        };
        if backend.lists_skills() {
            budget.bound_calls_by_default(DEFAULT_AGENT_CALLS);
        }
        let usual = if backend.runs_tasks() {
            DEFAULT_AGENT_CONCURRENCY
        } else {
            DEFAULT_CONCURRENCY
        };
        let concurrency = settings.concurrency.map_or(usual, Into::into);
        ensure!(
            concurrency <= MAX_CONCURRENCY,
            "the concurrency can be at most {MAX_CONCURRENCY}"
        );
        let model = Rc::new(Model {
            name: shown_name,
            sampling,
            role,
            backend,
            throttle: self
                .throttles
                .borrow_mut()
                .entry(lane)
                .or_insert_with(|| Throttle::new(concurrency).into())
                .clone(),
            outage_wait: settings
                .outage_wait
                .map_or(DEFAULT_OUTAGE_WAIT, |wait| wait.0),
            health: Default::default(),
        });
        self.connected.borrow_mut().insert(key, model.clone());
        Ok(model)
    }

    #[cfg(feature = "local")]
    fn local(
        &self,
        model: &str,
        price: Price,
        dir: &Path,
        sampling: Sampling,
    ) -> Result<Rc<dyn Backend>> {
        Ok(Rc::new(self.engines.model(model, dir, price, sampling)?))
    }

    #[cfg(not(feature = "local"))]
    fn local(&self, _: &str, _: Price, _: &Path, _: Sampling) -> Result<Rc<dyn Backend>> {
        bail!(
            "this skillrace was built without the `local` feature; install it with default features, or use `ollama:`"
        )
    }
}

pub(super) fn no_price(name: &str) -> String {
    format!(
        "`{name}` has no known price, so the budget could not be held. Add its price in USD per million tokens to \
         skillrace.toml:\n\n[prices.{name:?}]\ninput = 3.0\noutput = 15.0\n"
    )
}
