use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Call {
    /// How many calls came before it.
    pub number: usize,
    pub path: String,
    pub key: Option<String>,
    pub headers: HeaderMap,
    pub model: String,
    pub system: String,
    pub prompt: String,
    pub body: Value,
}

impl Call {
    /// The number of the toy case that it asks about. A probe has a number that no case has.
    pub fn case(&self) -> usize {
        self.prompt
            .trim_start_matches('q')
            .split('a')
            .next()
            .unwrap()
            .parse()
            .unwrap_or(usize::MAX)
    }
}

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Value,
    pub delay: Duration,
}

/// A reply of 100 tokens in and 100 out.
pub fn say(text: impl AsRef<str>) -> Response {
    let choice = json!({"message": {"content": text.as_ref()}, "finish_reason": "stop"});
    status(
        200,
        json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 100}}),
    )
}

/// A string is sent as it is, and anything else as JSON.
pub fn status(status: u16, body: Value) -> Response {
    Response {
        status,
        headers: Vec::new(),
        body,
        delay: Duration::ZERO,
    }
}

pub fn refuse(code: u16, message: &str) -> Response {
    status(code, json!({"error": {"message": message, "code": code}}))
}

impl Response {
    pub fn after_ms(self, milliseconds: u64) -> Self {
        Self {
            delay: Duration::from_millis(milliseconds),
            ..self
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn with(mut self, pointer: &str, value: Value) -> Self {
        *self.body.pointer_mut(pointer).unwrap() = value;
        self
    }
}

pub struct Server {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn start(answer: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        let (calls, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let seen = calls.clone();
        let handle = async move |uri: Uri, headers: HeaderMap, bytes: Bytes| {
            let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let (key, model) = (
                headers
                    .get("authorization")
                    .map(|key| key.to_str().unwrap().into()),
                body["model"].as_str().unwrap_or_default().into(),
            );
            let mut call = Call {
                number: 0,
                path: uri.path().into(),
                key,
                headers,
                model,
                system: text_of(&body, "system"),
                prompt: text_of(&body, "user"),
                body,
            };
            {
                let mut seen = seen.lock().unwrap();
                call.number = seen.len();
                seen.push(call.clone());
            }
            let response = answer(&call);
            if !response.delay.is_zero() {
                tokio::time::sleep(response.delay).await;
            }
            let builder = response
                .headers
                .iter()
                .fold(axum::http::Response::builder(), |builder, (name, value)| {
                    builder.header(*name, value)
                });
            builder
                .status(response.status)
                .body(
                    response
                        .body
                        .as_str()
                        .map_or_else(|| response.body.to_string(), Into::into),
                )
                .unwrap()
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self {
            url,
            calls,
            _runtime: runtime,
        }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.calls.lock().unwrap().len()
    }

    pub fn calls_to(&self, model: &str) -> Vec<Call> {
        self.calls()
            .into_iter()
            .filter(|call| call.model == model)
            .collect()
    }
}

/// The text of the first message in this role, in any of the three formats.
fn text_of(body: &Value, role: &str) -> String {
    let messages = body["messages"].as_array().or(body["input"].as_array());
    let message = messages.into_iter().flatten().find(|it| it["role"] == role);
    match message.map_or(&body[role], |message| &message["content"]) {
        Value::Array(parts) => parts.iter().filter_map(|it| it["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}
