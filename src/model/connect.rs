//! From a name such as `openai:gpt-5-mini` to a model that is ready to call.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::agent::ProgramBackend;
use super::backend::Backend;
use super::budget::Budget;
use super::call::Model;
use super::http::Server;
use super::price::{Price, no_price};
use super::request::Role;
use super::request::Sampling;
use super::secrets;
use super::throttle::Throttle;
use crate::settings::ProgramKind;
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

/// The models of one command. Skills that use the same provider share its limits.
#[derive(Default)]
pub struct Models {
    connected: RefCell<HashMap<String, Rc<Model>>>,
    throttles: RefCell<HashMap<String, Rc<Throttle>>>,
    claude_is_free: Rc<Cell<bool>>,
    given_warnings: RefCell<HashSet<String>>,
    #[cfg(feature = "local")]
    engines: super::local::Engines,
}

struct Connection {
    backend: Rc<dyn Backend>,
    /// Models with the same lane share a throttle.
    lane: String,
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
        let Connection { backend, lane } = self.open(name, role, settings)?;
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
        let mut throttles = self.throttles.borrow_mut();
        let throttle = throttles
            .entry(lane)
            .or_insert_with(|| Rc::new(Throttle::new(concurrency)));
        let model = Rc::new(Model::new(
            crate::secrets::hide_in_model_name(name),
            role,
            sampling_for(role, settings),
            backend,
            throttle.clone(),
            settings
                .outage_wait
                .map_or(DEFAULT_OUTAGE_WAIT, |wait| wait.0),
        ));
        self.connected.borrow_mut().insert(key, model.clone());
        Ok(model)
    }

    fn open(&self, name: &str, role: Role, settings: &Settings) -> Result<Connection> {
        let (provider, model) = name.split_once(':').unwrap_or((name, ""));
        secrets::learn_from(settings, provider);
        let sampling = sampling_for(role, settings);
        let stated_price = settings.prices.get(name).map(|&entry| Price::from(entry));
        let lane = provider.to_owned();

        if let Some(kind) = ProgramKind::of(name) {
            let cap = stated_cap(role, settings);
            let program = ProgramBackend::new(
                kind,
                name,
                stated_price,
                settings,
                sampling,
                cap,
                &self.claude_is_free,
            )?;
            for warning in program.warnings() {
                self.warn_once(warning);
            }
            let backend = Rc::new(program);
            return Ok(Connection { backend, lane });
        }
        if model.is_empty() {
            bail!(
                "`{name}` is no model's name; write it as provider:model, such as \
                 `openai:gpt-5-mini`"
            );
        }
        if provider == "local" {
            let price = stated_price.unwrap_or_default();
            let backend = self.local(model, price, settings.dir_of(name), sampling)?;
            return Ok(Connection { backend, lane });
        }
        let provider = settings.provider(provider)?;
        let price = match stated_price {
            Some(price) => price,
            None if provider.is_on_this_machine() => Price::default(),
            None => Price::bundled(&provider.name, model).with_context(|| no_price(name))?,
        };
        Ok(Connection {
            lane: provider.base_url.to_string(),
            backend: Rc::new(Server::new(provider, model, price, sampling)?),
        })
    }

    fn warn_once(&self, warning: String) {
        let is_new = self.given_warnings.borrow_mut().insert(warning.clone());
        if is_new {
            tracing::warn!("warning: {warning}");
        }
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
            "this skillrace was built without the `local` feature; install it with default \
             features, or use `ollama:`"
        )
    }
}

/// The output cap that the user set for this role.
fn stated_cap(role: Role, settings: &Settings) -> Option<u32> {
    let cap = match role {
        Role::Model => settings.max_answer_tokens.or(settings.max_output_tokens),
        Role::Proposer | Role::Judge => settings.max_output_tokens,
    };
    cap.map(Into::into)
}

fn sampling_for(role: Role, settings: &Settings) -> Sampling {
    let temperature = match role {
        Role::Model => settings.temperature,
        Role::Proposer | Role::Judge => None,
    };
    Sampling {
        max_tokens: stated_cap(role, settings).unwrap_or(DEFAULT_MAX_TOKENS),
        temperature: temperature.map(|temperature| temperature.0),
        timeout: settings
            .timeout
            .map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
    }
}
