//! Notices to a webhook. Their failure never fails a command.

use std::cell::RefCell;
use std::time::Duration;

use reqwest::Url;
use serde_json::json;
use tokio::task::JoinHandle;

use super::http;
use crate::settings::NotifySettings;
use crate::text;

#[derive(Default)]
pub struct Notifier {
    settings: NotifySettings,
    sending: RefCell<Vec<JoinHandle<()>>>,
}

impl Notifier {
    pub fn new(settings: &NotifySettings) -> Self {
        Self {
            settings: settings.clone(),
            sending: RefCell::default(),
        }
    }

    /// Also shows the message on stderr.
    pub fn alert(&self, message: &str) {
        tracing::warn!("alert: {message}");
        self.send(message);
    }

    pub fn send(&self, message: &str) {
        let Some(variable) = &self.settings.url_env else {
            return;
        };
        let Some(url) = std::env::var(variable)
            .ok()
            .and_then(|url| Url::parse(url.trim()).ok())
        else {
            tracing::warn!("warning: no notice was sent, because ${variable} holds no address");
            return;
        };
        let message = format!("skillrace: {}", text::one_line(message, 1000));
        let body = match &self.settings.telegram_chat_id {
            Some(chat) => json!({"chat_id": chat, "text": message}),
            None => json!({"text": escaped_for_slack(&message)}),
        };
        let post = async move {
            http::client(&url)?
                .post(url)
                .timeout(Duration::from_secs(5))
                .json(&body)
                .send()
                .await?
                .error_for_status()
        };
        self.sending.borrow_mut().push(tokio::spawn(async {
            if let Err(error) = post.await {
                let cause = error.without_url();
                tracing::warn!("warning: a notice was not delivered: {cause}");
            }
        }));
    }

    pub async fn flush(&self) {
        futures_util::future::join_all(self.sending.take()).await;
    }
}

/// Slack reads these three as markup, such as a mention of the whole channel.
fn escaped_for_slack(message: &str) -> String {
    message
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
