//! A model behind an HTTP API: a wire format, a transport and a price.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::chat::ChatCompletions;
use super::refusal::Refusal;
use super::transport::{NoResponse, Transport};
use super::wire::Wire;
use crate::model::backend::{Backend, FailedAttempt};
use crate::model::price::Price;
use crate::model::reply::{Reply, Usage};
use crate::model::request::{Request, Sampling};
use crate::settings::Provider;

pub struct Server {
    transport: Transport,
    wire: RefCell<Box<dyn Wire>>,
    model: String,
    price: Price,
    sampling: Sampling,
}

impl Server {
    pub fn new(provider: Provider, model: &str, price: Price, sampling: Sampling) -> Result<Self> {
        let transport = Transport::new(&provider)?;
        let wire = ChatCompletions::new(provider, model, &price, sampling);
        Ok(Self {
            transport,
            wire: RefCell::new(Box::new(wire)),
            model: model.to_owned(),
            price,
            sampling,
        })
    }

    fn classify(&self, refusal: &Refusal, sent: &Value) -> FailedAttempt {
        let temperature_before = self.temperature();
        let failure = self.wire.borrow_mut().classify(refusal, sent);
        if self.temperature() != temperature_before {
            let model = &self.model;
            tracing::warn!("warning: {model} refuses `temperature`, so it runs at its own default");
        }
        failure
    }

    fn decode(&self, response: &Value, request: &Request) -> Result<Reply, FailedAttempt> {
        let wire = self.wire.borrow();
        let mut decoded = wire.decode(response, request);
        if let Err(failure) = &mut decoded {
            let counted_usd = wire.usage(response).and_then(|usage| self.usd(&usage));
            failure.usd = counted_usd.or(failure.usd);
        }
        decoded
    }
}

#[async_trait(?Send)]
impl Backend for Server {
    async fn send(&self, request: &Request) -> Result<Reply, FailedAttempt> {
        let body = self.wire.borrow().encode(request);
        let most_wait = request.most_wait.unwrap_or(Duration::MAX);
        let timeout = self.sampling.timeout.min(most_wait);
        match self.transport.post(&body, timeout).await {
            Ok(response) => self.decode(&response, request),
            Err(NoResponse::Refused(refusal)) => Err(self.classify(&refusal, &body)),
            Err(NoResponse::Failed(failure)) => Err(failure),
        }
    }

    fn worst_usd(&self, request: &Request) -> f64 {
        self.price.worst_case(request, self.sampling.max_tokens)
    }

    fn usd(&self, usage: &Usage) -> Option<f64> {
        self.price.of(usage)
    }

    fn temperature(&self) -> Option<f64> {
        self.wire.borrow().temperature()
    }

    fn rewards_warming(&self) -> bool {
        self.price.has_cheap_cache() && self.wire.borrow().is_cached()
    }
}
