//! A model behind an HTTP API: a wire format, a transport, a service tier and a price.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::complaint::Feature;
use super::refusal::Refusal;
use super::tiers::{self, Tiers};
use super::transport::{NoResponse, Transport};
use super::wire::{Encoded, Wire};
use crate::formats::json::plain;
use crate::model::backend::{Backend, FailedAttempt, Fault};
use crate::model::price::Price;
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::model::schedule::Schedule;
use crate::model::shutdown::Shutdown;
use crate::settings::{Provider, ServiceTier};

/// The settings whose refusal changes the answers or the bill, so that the user must hear of it.
const SETTINGS: [(Feature, &str); 3] = [
    (Feature::Temperature, "temperature"),
    (Feature::ReasoningEffort, "reasoning_effort"),
    (Feature::ServiceTier, "service_tier"),
];

pub struct Server {
    transport: Transport,
    wire: RefCell<Wire>,
    tiers: RefCell<Tiers>,
    model: String,
    price: Price,
    sampling: Sampling,
    /// Whether the user set the `timeout`, which then holds for flex too.
    has_stated_timeout: bool,
    shutdown: Option<Shutdown>,
    /// Those of [`SETTINGS`] that the user set, and has not been warned about.
    stated: RefCell<Vec<Feature>>,
}

impl Server {
    pub fn new(
        provider: Provider,
        model: &str,
        price: Price,
        sampling: Sampling,
        has_stated_timeout: bool,
        schedule: Rc<Schedule>,
    ) -> Result<Self> {
        let mut stated = Vec::new();
        stated.extend(sampling.temperature.and(Some(Feature::Temperature)));
        stated.extend(
            provider
                .tuning
                .reasoning_effort
                .as_ref()
                .and(Some(Feature::ReasoningEffort)),
        );
        stated.extend(provider.tuning.service_tier.and(Some(Feature::ServiceTier)));
        let wire = Wire::new(provider.clone(), model, price.clone(), sampling);
        Ok(Self {
            transport: Transport::new(&provider, wire.path())?,
            wire: wire.into(),
            tiers: Tiers::new(&provider, schedule).into(),
            model: model.to_owned(),
            price,
            sampling,
            has_stated_timeout,
            shutdown: provider
                .preset
                .and_then(|it| Shutdown::of(it.into(), model)),
            stated: stated.into(),
        })
    }

    pub fn shutdown(&self) -> Option<&Shutdown> {
        self.shutdown.as_ref()
    }

    fn timeout(&self, request: &Request, is_flex: bool) -> Duration {
        let mut timeout = self.sampling.timeout;
        if is_flex && !self.has_stated_timeout {
            timeout = self.tiers.borrow().flex_timeout();
        }
        timeout.min(request.most_wait.unwrap_or(Duration::MAX))
    }

    fn decode(
        &self,
        response: &Value,
        request: &Request,
        cap: u32,
    ) -> Result<Reply, FailedAttempt> {
        let mut wire = self.wire.borrow_mut();
        let mut usage = wire.usage(response);
        let tier = self
            .tiers
            .borrow_mut()
            .note_response(&plain(&response["service_tier"]));
        if let Some(usage) = &mut usage {
            usage.tier = tier;
        }
        match wire.decode(response, request, cap) {
            Ok(reply) => Ok(Reply { usage, ..reply }),
            Err(failure) => Err(FailedAttempt {
                usd: usage.and_then(|usage| self.usd(&usage)).or(failure.usd),
                ..failure
            }),
        }
    }

    fn classify(&self, refusal: &Refusal, sent: &Encoded, is_flex: bool) -> FailedAttempt {
        if is_flex && tiers::is_out_of_room(refusal) {
            self.tiers.borrow_mut().note_no_room();
            return FailedAttempt::free(Fault::Adjusted, refusal);
        }
        let mut wire = self.wire.borrow_mut();
        let mut failure = wire.classify(refusal, sent);
        if !wire.takes(Feature::ServiceTier) {
            self.tiers.borrow_mut().give_up();
        }
        if is_flex && matches!(refusal.status, 408 | 504 | 524) {
            return self.leave_flex(failure);
        }
        let is_about_the_model = matches!(refusal.status, 404 | 410)
            || refusal.status == 400 && refusal.message().contains(&self.model);
        if let Some(shutdown) = self.shutdown.as_ref().filter(|_| is_about_the_model) {
            failure.message += &format!(". {shutdown}");
        }
        failure
    }

    /// A call that timed out is charged in full, so flex gets no second chance.
    fn leave_flex(&self, failure: FailedAttempt) -> FailedAttempt {
        let was_in_use = self.tiers.borrow_mut().give_up();
        if was_in_use {
            let model = &self.model;
            tracing::warn!("{model} is too slow on the flex tier, so calls go to the standard one");
        }
        FailedAttempt {
            fault: Fault::Adjusted,
            ..failure
        }
    }

    fn warn_of_settings_that_do_not_apply(&self) {
        let mut stated = self.stated.borrow_mut();
        for (feature, name) in SETTINGS {
            if stated.contains(&feature) && !self.wire.borrow().takes(feature) {
                stated.retain(|&other| other != feature);
                let model = &self.model;
                tracing::warn!("warning: {model} refuses `{name}`, so it runs at its own default");
            }
        }
    }
}

#[async_trait(?Send)]
impl Backend for Server {
    async fn send(&self, request: &Request) -> Result<Reply, FailedAttempt> {
        // A request that has to be answered soon does not queue for flex.
        let tier = self
            .tiers
            .borrow()
            .next()
            .filter(|_| request.most_wait.is_none());
        let is_flex = tier == Some(ServiceTier::Flex);
        let sent = self.wire.borrow().encode(request, tier);
        let timeout = self.timeout(request, is_flex);
        let attempt = match self.transport.post(&sent.body, timeout).await {
            Ok(response) => self.decode(&response, request, sent.cap),
            Err(NoResponse::Refused(refusal)) => Err(self.classify(&refusal, &sent, is_flex)),
            Err(NoResponse::Failed(failure)) if is_flex && failure.fault == Fault::Stalled => {
                Err(self.leave_flex(failure))
            }
            Err(NoResponse::Failed(failure)) => Err(failure),
        };
        if is_flex && attempt.is_ok() {
            self.tiers.borrow_mut().note_flex_answer();
        }
        self.warn_of_settings_that_do_not_apply();
        attempt
    }

    fn worst_usd(&self, request: &Request) -> f64 {
        let cap = self.wire.borrow().cap_for(request);
        let price = self.price.on(self.tiers.borrow().dearest());
        price.worst_case(request, cap)
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        self.price.of(usage)
    }

    fn expected_usd(&self, usage: &Usage) -> Option<f64> {
        let mut usage = Usage {
            tier: self.tiers.borrow().expected(),
            ..*usage
        };
        if !self.wire.borrow().is_cached() {
            usage.cached = 0;
            usage.cache_written = 0;
        }
        self.price.of(&usage)
    }

    fn temperature(&self) -> Option<f64> {
        self.wire.borrow().temperature()
    }

    fn rewards_warming(&self) -> bool {
        self.price.has_cheap_cache() && self.wire.borrow().is_cached()
    }
}
