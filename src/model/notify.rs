//! Notices to a webhook. Their failure never fails a command.

use std::cell::RefCell;
use std::time::Duration;

use reqwest::Url;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::http;
use crate::settings::NotifySettings;
use crate::text;

const DISCORD_HOSTS: [&str; 2] = ["discord.com", "discordapp.com"];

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
        let body = body_for(&url, self.settings.telegram_chat_id.as_deref(), &message);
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

/// A message may quote a model, so nothing in it may call on anyone.
fn body_for(url: &Url, telegram_chat: Option<&str>, message: &str) -> Value {
    let message = without_mentions(message);
    if let Some(chat) = telegram_chat {
        json!({"chat_id": chat, "text": message})
    } else if speaks_discord(url) {
        json!({"content": message, "allowed_mentions": {"parse": []}})
    } else {
        json!({"text": escaped_for_slack(&message)})
    }
}

/// With `/slack` after its address, a Discord webhook takes Slack's form.
fn speaks_discord(url: &Url) -> bool {
    let host = format!(".{}", url.host_str().unwrap_or_default());
    let is_discord = DISCORD_HOSTS
        .iter()
        .any(|it| host.ends_with(&format!(".{it}")));
    is_discord && !url.path().trim_end_matches('/').ends_with("/slack")
}

/// Most chats take a bare `@name` or `@everyone` for a mention. A space of no width breaks it up.
fn without_mentions(message: &str) -> String {
    message.replace('@', "@\u{200b}")
}

/// Slack reads these three as markup, such as a mention of the whole channel.
fn escaped_for_slack(message: &str) -> String {
    message
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(url: &str) -> Value {
        body_for(&Url::parse(url).unwrap(), None, "@everyone <!here>")
    }

    #[test]
    fn discord_gets_its_own_form_with_mentions_switched_off() {
        let wanted =
            json!({"content": "@\u{200b}everyone <!here>", "allowed_mentions": {"parse": []}});
        assert_eq!(body("https://discord.com/api/webhooks/1/t"), wanted);
        assert_eq!(
            body("https://ptb.discordapp.com/api/v10/webhooks/1/t?thread_id=2"),
            wanted
        );
    }

    #[test]
    fn every_other_address_gets_slacks_form_with_no_mention() {
        let wanted = json!({"text": "@\u{200b}everyone &lt;!here&gt;"});
        assert_eq!(body("https://discord.com/api/webhooks/1/t/slack"), wanted);
        assert_eq!(body("https://notdiscord.com/api/webhooks/1/t"), wanted);
    }
}
