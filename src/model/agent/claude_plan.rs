//! What Claude Code's events say of the user's plan: who pays for a call, and when a limit resets.

use jiff::Timestamp;
use serde::Deserialize;

use super::claude_login::Route;
use super::meter::Billing;

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "apiKeySource")]
    key_source: Option<String>,
    served_by_anthropic: Option<bool>,
    rate_limit_info: Option<Window>,
}

/// The state of a subscription's limit, from a `rate_limit_event`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Window {
    status: String,
    resets_at: Option<i64>,
    is_using_overage: bool,
    /// Set for a model that is paid from usage credits even within the limit.
    overage_in_use: bool,
}

#[derive(Default)]
pub struct Plan {
    /// `None` if the session never began.
    has_key: Option<bool>,
    is_served_by_another: bool,
    windows: Vec<Window>,
}

impl Plan {
    pub fn read(stdout: &str) -> Self {
        let mut plan = Self::default();
        for line in stdout.lines() {
            let Ok(line) = serde_json::from_str::<Line>(line) else {
                continue;
            };
            if let Some(source) = line.key_source {
                plan.has_key = Some(source != "none");
            }
            plan.is_served_by_another |= line.served_by_anthropic == Some(false);
            plan.windows.extend(line.rate_limit_info);
        }
        plan
    }

    pub fn billing(&self, route: Route) -> Billing {
        let Some(has_key) = self.has_key else {
            return Billing::Unknown;
        };
        let is_overage = |window: &Window| window.is_using_overage || window.overage_in_use;
        if has_key || route == Route::OtherAccount || self.windows.iter().any(is_overage) {
            return Billing::Metered;
        }
        // A gateway may put a key of its own in place of the login. Only a subscription's replies
        // name a reset.
        let is_direct = route == Route::Direct && !self.is_served_by_another;
        if is_direct || self.windows.iter().any(|it| it.resets_at.is_some()) {
            Billing::Flat
        } else {
            Billing::Metered
        }
    }

    /// When the limit that refused the last request resets.
    pub fn refused_until(&self) -> Option<Timestamp> {
        let window = self.windows.last()?;
        if window.status != "rejected" || window.is_using_overage {
            return None;
        }
        Timestamp::from_second(window.resets_at?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_KEY: &str = r#"{"apiKeySource":"none"}"#;
    const WITHIN: &str = r#"{"rate_limit_info":{"status":"allowed","resetsAt":1799094164}}"#;
    const OVER: &str = r#"{"rate_limit_info":{"status":"rejected","isUsingOverage":true}}"#;

    fn billing(lines: &[&str], route: Route) -> Billing {
        Plan::read(&lines.join("\n")).billing(route)
    }

    #[test]
    fn only_what_is_surely_a_subscription_is_flat() {
        assert_eq!(billing(&[NO_KEY], Route::Direct), Billing::Flat);
        assert_eq!(billing(&[NO_KEY, WITHIN], Route::Gateway), Billing::Flat);
        assert_eq!(billing(&[], Route::Direct), Billing::Unknown);
        let helper = r#"{"apiKeySource":"apiKeyHelper"}"#;
        let managed_cloud = r#"{"apiKeySource":"none","served_by_anthropic":false}"#;
        for metered in [
            billing(&[NO_KEY, OVER, WITHIN], Route::Direct),
            billing(&[NO_KEY], Route::Gateway),
            billing(&[NO_KEY, WITHIN], Route::OtherAccount),
            billing(&[helper], Route::Direct),
            billing(&[managed_cloud], Route::Direct),
        ] {
            assert_eq!(metered, Billing::Metered);
        }
    }
}
