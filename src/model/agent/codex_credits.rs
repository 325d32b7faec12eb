//! Finds out whether a ChatGPT login has gone on to its bought credits.
//!
//! A call's own output does not say, so Codex's app server is asked for the plan's limits after it.

use std::cell::Cell;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use super::meter::Billing;
use crate::process;

const LONGEST_WAIT: Duration = Duration::from_secs(20);
const QUESTION_ID: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
enum Balance {
    #[default]
    NotAsked,
    HasCredits,
    /// It has none, or Codex cannot tell, so there is no use in asking again.
    NothingToWatch,
}

#[derive(Default)]
pub struct Credits(Cell<Balance>);

impl Credits {
    /// How the call that has just ended was paid for. `app_server` starts `codex app-server`.
    pub async fn billing(&self, app_server: Command) -> Billing {
        if self.0.get() == Balance::NothingToWatch {
            return Billing::Flat;
        }
        match limits_from(app_server).await {
            Some(limits) => self.note(&limits),
            None if self.0.get() == Balance::HasCredits => Billing::Metered,
            None => {
                tracing::warn!(
                    "warning: Codex does not say whether its login has bought credits, so any that \
                     it spends are not counted. To charge every call, give the model a price"
                );
                self.0.set(Balance::NothingToWatch);
                Billing::Flat
            }
        }
    }

    fn note(&self, limits: &Value) -> Billing {
        if limits["credits"]["hasCredits"] == true {
            self.0.set(Balance::HasCredits);
        }
        // A balance that has run out since the last look was spent, so it still counts.
        if self.0.get() != Balance::HasCredits {
            self.0.set(Balance::NothingToWatch);
            return Billing::Flat;
        }
        let windows = ["primary", "secondary"].map(|name| limits[name]["usedPercent"].as_f64());
        // A plan with no window includes no usage.
        let fullest = windows.into_iter().flatten().reduce(f64::max);
        if fullest.is_some_and(|percent| percent < 100.0) {
            Billing::Flat
        } else {
            Billing::Metered
        }
    }
}

async fn limits_from(app_server: Command) -> Option<Value> {
    let client = json!({"name": "skillrace", "version": env!("CARGO_PKG_VERSION")});
    let messages = [
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}}),
        json!({"method": "initialized"}),
        json!({"id": QUESTION_ID, "method": "account/rateLimits/read"}),
    ];
    let input = messages.map(|message| format!("{message}\n")).concat();
    let answer_in = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        (message["id"] == QUESTION_ID).then_some(message)
    };
    let answer = process::ask(app_server, &input, answer_in, LONGEST_WAIT).await?;
    answer.pointer("/result/rateLimits").cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_metered_if_there_were_credits_and_a_window_is_full() {
        let limits = |has_credits: bool, weekly: u8| {
            json!({
                "credits": {"hasCredits": has_credits},
                "primary": {"usedPercent": 5},
                "secondary": {"usedPercent": weekly},
            })
        };
        assert_eq!(Credits::default().note(&limits(false, 100)), Billing::Flat);
        let credits = Credits::default();
        assert_eq!(credits.note(&limits(true, 99)), Billing::Flat);
        assert_eq!(credits.note(&limits(true, 100)), Billing::Metered);
        assert_eq!(credits.note(&limits(false, 100)), Billing::Metered);
    }
}
