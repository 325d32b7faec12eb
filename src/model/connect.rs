//! From a name such as `openai:gpt-6-luna` to a model that is ready to call.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::agent::ProgramBackend;
use super::backend::Backend;
use super::budget::{Budget, today};
use super::call::{Model, Terms};
use super::http::Server;
use super::price::{Price, no_price};
use super::request::{Role, Sampling};
use super::secrets;
use super::throttle::Throttle;
use crate::error::NoResult;
use crate::hash;
use crate::settings::{Preset, ProgramKind, Provider, SUGGESTED_MODEL, Settings};

/// Reasoning counts against the cap, and this is the room that OpenAI advises for it.
const DEFAULT_MAX_TOKENS: u32 = 25_000;
/// On a CPU, a small model that repeats itself would take many minutes to reach that.
const DEFAULT_LOCAL_MAX_TOKENS: u32 = 4096;
const DEFAULT_CONCURRENCY: usize = 16;
const DEFAULT_AGENT_CONCURRENCY: usize = 4;
/// Ollama answers one request at a time unless it is told otherwise, and the rest would time out in
/// its queue.
const DEFAULT_OLLAMA_CONCURRENCY: usize = 2;
const MAX_CONCURRENCY: usize = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_OUTAGE_WAIT: Duration = Duration::from_secs(90);
/// A subscription has no price, so only this stands between a run and the week's quota.
const DEFAULT_AGENT_CALLS: u64 = 300;

/// The models of one command. Skills that use the same provider share its limits.
#[derive(Default)]
pub struct Models {
    /// Whether they are only priced and never called, which takes no key.
    is_dry: bool,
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
    usual_concurrency: usize,
    /// The settings beyond [`Sampling`] that bear on its answers.
    tuning: Value,
}

impl Models {
    pub fn new(is_dry: bool) -> Self {
        Self {
            is_dry,
            ..Self::default()
        }
    }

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
        let connection = self.open(name, role, settings, budget)?;
        let backend = connection.backend;
        if backend.is_agent() {
            budget.bound_calls_by_default(DEFAULT_AGENT_CALLS);
        }
        let concurrency = settings
            .concurrency
            .map_or(connection.usual_concurrency, Into::into);
        ensure!(
            concurrency <= MAX_CONCURRENCY,
            "the concurrency can be at most {MAX_CONCURRENCY}"
        );
        let mut throttles = self.throttles.borrow_mut();
        let throttle = throttles
            .entry(connection.lane)
            .or_insert_with(|| Rc::new(Throttle::new(concurrency)));
        let terms = Terms {
            name: crate::secrets::hide_in_model_name(name),
            role,
            sampling: sampling_for(name, role, settings),
            stated_cap: cap_setting(role, settings),
            tuning: fingerprint(&connection.tuning),
            outage_wait: settings
                .outage_wait
                .map_or(DEFAULT_OUTAGE_WAIT, |wait| wait.0),
        };
        let model = Rc::new(Model::new(terms, backend, throttle.clone()));
        self.connected.borrow_mut().insert(key, model.clone());
        Ok(model)
    }

    fn open(
        &self,
        name: &str,
        role: Role,
        settings: &Settings,
        budget: &Budget,
    ) -> Result<Connection> {
        let (provider, model) = name.split_once(':').unwrap_or((name, ""));
        secrets::learn_from(settings, provider);
        let sampling = sampling_for(name, role, settings);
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
            return Ok(Connection {
                backend: Rc::new(program),
                lane,
                usual_concurrency: DEFAULT_AGENT_CONCURRENCY,
                tuning: json!([settings.reasoning_effort]),
            });
        }
        if model.is_empty() {
            bail!(
                "`{name}` is no model's name; write it as provider:model, such as \
                 `{SUGGESTED_MODEL}`"
            );
        }
        if provider == "local" {
            let price = stated_price.unwrap_or_default();
            return Ok(Connection {
                backend: self.local(model, price, settings.dir_of(name), sampling)?,
                lane,
                usual_concurrency: DEFAULT_CONCURRENCY,
                tuning: Value::Null,
            });
        }
        let provider = settings.provider(provider)?;
        let price = Price::at(&provider, model, settings.prices.get(name).copied());
        let price = price.with_context(|| no_price(name))?;
        if let Some(doubt) = price.doubt(today()) {
            self.warn_once(doubt);
        }
        if !self.is_dry {
            ensure_key(&provider)?;
        }
        let has_stated_timeout = settings.timeout.is_some();
        let schedule = budget.schedule.clone();
        let server = Server::new(
            provider.clone(),
            model,
            price,
            sampling,
            has_stated_timeout,
            schedule,
        )?;
        if let Some(shutdown) = server.shutdown().filter(|it| it.is_near(today())) {
            self.warn_once(shutdown.to_string());
        }
        let tuning = &provider.tuning;
        let extra_body = Some(&tuning.extra_body).filter(|body| !body.is_empty());
        Ok(Connection {
            backend: Rc::new(server),
            lane: provider.base_url.to_string(),
            usual_concurrency: usual_concurrency(&provider),
            tuning: json!([tuning.reasoning_effort, extra_body]),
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

fn ensure_key(provider: &Provider) -> Result<()> {
    match &provider.api_key_env {
        Some(variable) if provider.key().is_none() && !provider.is_on_this_machine() => {
            let name = &provider.name;
            bail!(NoResult(format!(
                "${variable} is not set; put your key for `{name}` in it"
            )))
        }
        _ => Ok(()),
    }
}

fn usual_concurrency(provider: &Provider) -> usize {
    if !provider.is(Preset::Ollama) {
        return DEFAULT_CONCURRENCY;
    }
    let stated = std::env::var("OLLAMA_NUM_PARALLEL").unwrap_or_default();
    let parallel: usize = stated.trim().parse().unwrap_or(0);
    parallel.clamp(DEFAULT_OLLAMA_CONCURRENCY, MAX_CONCURRENCY)
}

/// Empty if none of the settings is set. It is a hash, since an extra field may hold a key.
fn fingerprint(settings: &Value) -> String {
    let mut each = settings.as_array().into_iter().flatten();
    if each.all(Value::is_null) {
        return String::new();
    }
    format!("{:016x}", hash::number([settings.to_string()]))
}

/// The output cap that the user set for this role.
fn stated_cap(role: Role, settings: &Settings) -> Option<u32> {
    let cap = match role {
        Role::Model => settings.max_answer_tokens.or(settings.max_output_tokens),
        Role::Proposer | Role::Judge => settings.max_output_tokens,
    };
    cap.map(Into::into)
}

fn cap_setting(role: Role, settings: &Settings) -> Option<&'static str> {
    if role == Role::Model && settings.max_answer_tokens.is_some() {
        return Some("max_answer_tokens");
    }
    settings.max_output_tokens.and(Some("max_output_tokens"))
}

fn sampling_for(name: &str, role: Role, settings: &Settings) -> Sampling {
    let usual_cap = if name.starts_with("local:") {
        DEFAULT_LOCAL_MAX_TOKENS
    } else {
        DEFAULT_MAX_TOKENS
    };
    let temperature = match role {
        Role::Model => settings.temperature,
        Role::Proposer | Role::Judge => None,
    };
    Sampling {
        max_tokens: stated_cap(role, settings).unwrap_or(usual_cap),
        temperature: temperature.map(|temperature| temperature.0),
        timeout: settings
            .timeout
            .map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
    }
}
