//! One model's side of a conversation with a provider: it encodes a request, decodes a response and
//! classifies a refusal, and remembers what the server will not take. It sends nothing, so it can
//! be tested on plain values.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::caching::{self, Block, Caching};
use super::caps::Caps;
use super::chat::ChatCompletions;
use super::complaint::{Complaint, Feature};
use super::cut_prompt;
use super::format::{Ending, Format, Incoming, Outgoing, count_at, set};
use super::messages::Messages;
use super::refusal::Refusal;
use super::responses::Responses;
use crate::file_io::MEGABYTE;
use crate::model::backend::{FailedAttempt, Fault};
use crate::model::price::Price;
use crate::model::reasoning::{self, Raw};
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::model::tools::ToolRound;
use crate::model::transcript::Event;
use crate::settings::{Api, Preset, Provider, ServiceTier, TokenField};
use crate::{hash, secrets};

/// The same as for what a program prints.
const MAX_ANSWER_MB: u64 = 16;
/// So much of a prompt's start tells one skill from another, and outlasts most edits.
const CACHE_KEY_BYTES: usize = 256;

pub struct Wire {
    format: &'static dyn Format,
    provider: Provider,
    model: String,
    price: Price,
    sampling: Sampling,
    caching: Caching,
    token_field: TokenField,
    caps: Caps,
    refused: HashSet<Feature>,
}

/// A request as it is sent.
pub struct Encoded {
    /// It holds no key.
    pub body: Value,
    pub cap: u32,
    features: Vec<Feature>,
    prompt_bytes: usize,
}

impl Wire {
    pub fn new(provider: Provider, model: &str, price: Price, sampling: Sampling) -> Self {
        Self {
            format: match provider.api {
                Api::Chat => &ChatCompletions,
                Api::Anthropic => &Messages,
                Api::Responses => &Responses,
            },
            caching: Caching::of(&provider, &price),
            token_field: provider.token_field,
            provider,
            model: model.to_owned(),
            price,
            sampling,
            caps: Caps::default(),
            refused: HashSet::new(),
        }
    }

    pub fn path(&self) -> &'static str {
        self.format.path()
    }

    pub fn takes(&self, feature: Feature) -> bool {
        !self.refused.contains(&feature)
    }

    /// The temperature that answers are sampled at, as far as is known.
    pub fn temperature(&self) -> Option<f64> {
        self.sampling
            .temperature
            .filter(|_| self.takes(Feature::Temperature))
    }

    /// Whether the provider caches a long prefix that is sent in this format.
    pub fn is_cached(&self) -> bool {
        self.caching != Caching::Never
    }

    pub fn cap_for(&self, request: &Request) -> u32 {
        let wanted = request.lean_cap.unwrap_or(self.sampling.max_tokens);
        self.caps.at_most(wanted, request.bytes())
    }

    pub fn encode(&self, request: &Request, tier: Option<ServiceTier>) -> Encoded {
        let call = self.outgoing(request);
        let mut body = self.format.encode(&call);
        set(&mut body, "service_tier", tier);
        let has_cache_options = self.add_cache_options(&mut body, &call);
        if let Some(fields) = body.as_object_mut() {
            self.provider.tuning.extra_body.add_to(fields);
        }
        if self.provider.is(Preset::OpenRouter) {
            self.bound_the_price(&mut body, request);
        }
        let mut blocks = call.system.iter().chain(&call.prompt);
        let features = [
            (Feature::Temperature, call.temperature.is_some()),
            (Feature::ReasoningEffort, call.reasoning_effort.is_some()),
            (Feature::ServiceTier, tier.is_some()),
            (Feature::CacheOptions, has_cache_options),
            (Feature::CacheMarks, blocks.any(|block| block.is_marked)),
            (Feature::Schema, call.schema.is_some()),
            (Feature::Seed, call.seed.is_some()),
            (Feature::SystemRole, !call.system.is_empty()),
        ];
        let used = features.into_iter().filter(|(_, is_used)| *is_used);
        Encoded {
            body,
            cap: call.cap,
            features: used.map(|(feature, _)| feature).collect(),
            prompt_bytes: request.bytes(),
        }
    }

    fn outgoing<'a>(&'a self, request: &'a Request) -> Outgoing<'a> {
        let mut system = secrets::hide(&request.system).into_owned();
        let mut prompt = secrets::hide(&request.prompt).into_owned();
        if !self.takes(Feature::SystemRole) && !system.is_empty() {
            prompt = format!("{}\n\n{prompt}", std::mem::take(&mut system));
        }
        let is_marked = self.caching.needs_marks() && self.takes(Feature::CacheMarks);
        let system = match system {
            text if text.is_empty() => Vec::new(),
            text if is_marked => caching::system_blocks(&text, request.stable_system_bytes),
            text => vec![Block::plain(text)],
        };
        let prompt = if is_marked && system.is_empty() {
            caching::prompt_blocks(&prompt, request.stable_prompt_bytes)
        } else {
            vec![Block::plain(prompt)]
        };
        let is_seeded = self.provider.is_on_this_machine() && self.temperature() != Some(0.0);
        let effort = self.provider.tuning.reasoning_effort.as_deref();
        Outgoing {
            model: &self.model,
            system,
            prompt,
            caching: self.caching,
            images: &request.images,
            tools: &request.tools,
            rounds: &request.rounds,
            cap: self.cap_for(request),
            token_field: self.token_field,
            temperature: self.temperature(),
            // Halved, so that it fits a signed 32-bit integer.
            seed: (is_seeded && self.takes(Feature::Seed)).then_some(request.seed >> 1),
            schema: request
                .schema
                .as_ref()
                .filter(|_| self.takes(Feature::Schema)),
            reasoning_effort: effort.filter(|_| self.takes(Feature::ReasoningEffort)),
        }
    }

    /// By itself OpenAI would also write each case to the cache, at a surcharge, never to be read.
    fn add_cache_options(&self, body: &mut Value, call: &Outgoing) -> bool {
        let is_wanted = self.caching == Caching::AtBreakpoint
            && self.takes(Feature::CacheOptions)
            && self.takes(Feature::CacheMarks);
        if is_wanted {
            let first = call
                .system
                .first()
                .unwrap_or(&call.prompt[0])
                .text
                .as_bytes();
            let key = hash::number([&first[..first.len().min(CACHE_KEY_BYTES)]]);
            body["prompt_cache_options"] = json!({"mode": "explicit"});
            body["prompt_cache_key"] = json!(format!("{key:x}"));
        }
        is_wanted
    }

    /// OpenRouter has many hosts for a model, and would fall back to one that is dearer than what
    /// was reserved.
    fn bound_the_price(&self, body: &mut Value, request: &Request) {
        let most = self.price.most_for(request);
        if !body["provider"].is_object() {
            body["provider"] = json!({});
        }
        let stated = body["provider"]["max_price"].take();
        let lower = |field: &str, ours: f64| stated[field].as_f64().map_or(ours, |it| it.min(ours));
        body["provider"]["max_price"] = json!({
            "prompt": lower("prompt", most.input),
            "completion": lower("completion", most.output),
        });
    }

    /// What a response was billed for, even one that holds no answer. `None` if it does not tell.
    pub fn usage(&self, response: &Value) -> Option<Usage> {
        let usage = self.format.usage(response);
        (usage.input > 0 || usage.output > 0 || usage.reported_usd.is_some()).then_some(usage)
    }

    /// Fails if the response carries an error in spite of its status, or no finished answer.
    pub fn decode(
        &mut self,
        response: &Value,
        request: &Request,
        cap: u32,
    ) -> Result<Reply, FailedAttempt> {
        let errors = [&response["error"], &response[0]["error"]];
        if let Some(error) = errors.into_iter().find(|error| !error.is_null()) {
            return Err(failure_in(error));
        }
        let incoming = self.format.decode(response);
        let is_cut_off = self.is_cut_off(&incoming, request)?;
        let usage = self.usage(response);
        let counted = usage.map_or(0, |usage| usage.input);
        if let Some(cause) = cut_prompt::cause(request, counted, self.provider.is(Preset::Ollama)) {
            return Err(no_answer(&cause));
        }
        if incoming.content.len() as u64 > MAX_ANSWER_MB * MEGABYTE {
            return Err(no_answer(&format!(
                "the answer is over the limit of {MAX_ANSWER_MB} MB"
            )));
        }
        self.doubt_the_temperature(&incoming, response);

        let mut reply = Reply {
            is_cut_off,
            usage,
            ..Reply::default()
        };
        let is_waiting = !incoming.calls.is_empty() && !is_cut_off;
        let raw = Raw {
            content: &incoming.content,
            // What it thought before it turned to a tool is no misplaced answer.
            reasoning: if is_waiting { "" } else { &incoming.reasoning },
            is_cut_off,
        };
        reply.text = reasoning::answer_in(&raw, request).map_err(no_answer)?;
        if is_cut_off && cap < request.lean_cap.unwrap_or(self.sampling.max_tokens) {
            let cause = format!(
                "the answer was cut off at {cap} tokens, and the server refuses a higher cap; \
                 give it a longer context, or lower `reasoning_effort`"
            );
            reply.transcript.push(Event::Stopped { cause });
        }
        if is_waiting {
            reply.waiting = Some(ToolRound {
                said: incoming.said,
                calls: incoming.calls,
                results: Vec::new(),
            });
        }
        Ok(reply)
    }

    /// Fails for any ending that leaves nothing to grade.
    fn is_cut_off(&self, incoming: &Incoming, request: &Request) -> Result<bool, FailedAttempt> {
        let unfinished = |reason| {
            no_answer(&format!(
                "the provider did not finish the reply (`{reason}`)"
            ))
        };
        match &incoming.ending {
            Ending::Finished => Ok(false),
            Ending::CutOff => Ok(true),
            Ending::Unfinished(reason) => Err(unfinished(reason)),
            Ending::Blocked(reason) => Err(FailedAttempt {
                usd: Some(self.price.worst_case(request, 0)),
                ..unfinished(reason)
            }),
            Ending::Blank => Err(no_answer(
                "the reply has neither text nor a `finish_reason`",
            )),
            Ending::Failed(error) => Err(failure_in(error)),
        }
    }

    /// DeepSeek ignores the temperature while it reasons, and OpenRouter drops it for a model that
    /// would refuse it. Neither says so.
    fn doubt_the_temperature(&mut self, incoming: &Incoming, response: &Value) {
        if !self.provider.is(Preset::DeepSeek) && !self.provider.is(Preset::OpenRouter) {
            return;
        }
        let tokens = count_at(
            response,
            "/usage/completion_tokens_details/reasoning_tokens",
        );
        if !incoming.reasoning.is_empty() || tokens > Some(0) {
            self.refused.insert(Feature::Temperature);
        }
    }

    /// What it means that `sent` was refused. If the server objects to something that a request
    /// can do without, later ones do.
    pub fn classify(&mut self, refusal: &Refusal, sent: &Encoded) -> FailedAttempt {
        let complaint = Complaint::new(&refusal.body);
        let is_adjusted = match refusal.status {
            400 | 422 => {
                self.adjust_the_cap(&complaint, sent)
                    || self.drop_one_of(&sent.features, &complaint)
            }
            // A chat template that raises an error makes it the server's.
            500 if sent.features.contains(&Feature::SystemRole) => {
                self.drop_one_of(&[Feature::SystemRole], &complaint)
            }
            _ => false,
        };
        if is_adjusted {
            return FailedAttempt::free(Fault::Adjusted, refusal);
        }
        refusal.failure(self.provider.api_key_env.as_deref())
    }

    fn adjust_the_cap(&mut self, complaint: &Complaint, sent: &Encoded) -> bool {
        if complaint.is_about_the_size_of(sent.cap) {
            let from_bytes = if complaint.is_about_the_context() {
                sent.prompt_bytes
            } else {
                0
            };
            return self.caps.lower(sent.cap, from_bytes);
        }
        let first = self.provider.token_field;
        let is_misnamed = self.provider.api == Api::Chat
            && sent.body.get(first.name()).is_some()
            && complaint.is_about_the_name_of(first.name());
        if is_misnamed {
            self.token_field = match first {
                TokenField::MaxTokens => TokenField::MaxCompletionTokens,
                TokenField::MaxCompletionTokens => TokenField::MaxTokens,
            };
        }
        is_misnamed
    }

    fn drop_one_of(&mut self, features: &[Feature], complaint: &Complaint) -> bool {
        let blamed = features
            .iter()
            .find(|&&feature| complaint.is_about(feature));
        self.refused.extend(blamed);
        blamed.is_some()
    }
}

fn no_answer(cause: &str) -> FailedAttempt {
    FailedAttempt::of_unknown_cost(Fault::Rejected, cause)
}

fn failure_in(error: &Value) -> FailedAttempt {
    let refusal = Refusal::inside_a_response(error);
    let may_have_generated = refusal.status >= 500 || refusal.status == 408;
    FailedAttempt {
        usd: if may_have_generated { None } else { Some(0.0) },
        ..refusal.failure(None)
    }
}

#[cfg(test)]
mod tests;
