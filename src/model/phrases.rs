//! The words by which providers and agents say what is wrong. Their status codes tell too little.

/// In lower case.
pub struct Phrases(&'static [&'static str]);

impl Phrases {
    pub fn are_in(&self, message: &str) -> bool {
        let message = message.to_lowercase();
        self.0.iter().any(|phrase| message.contains(phrase))
    }
}

pub const OUT_OF_CREDIT: Phrases = Phrases(&[
    "insufficient_quota",
    "credit_balance",
    "credit balance",
    "insufficient credit",
    "insufficient balance",
    "spend_limit",
    "spend limit",
    "usage_limit",
    "usage limit",
]);

pub const BAD_SETUP: Phrases = Phrases(&[
    "api key not valid",
    "api_key_invalid",
    "invalid_api_key",
    "model_not_found",
    "not a valid model",
]);

/// Only of an agent, which has retried by itself. A server also calls a passing limit a quota.
pub const AGENT_LOCKED_OUT: Phrases = Phrases(&[
    "unauthorized",
    "not logged in",
    "/login",
    "api key",
    "quota",
    "upgrade to plus",
    "could not load credentials",
    "could not load the default credentials",
    "missing environment variable",
]);

pub const PASSING_THROTTLE: Phrases = Phrases(&["not your usage limit"]);

/// It goes on "session limit", "5-hour limit", "weekly limit", "Opus limit" or "usage limit".
pub const SUBSCRIPTION_USED_UP: Phrases = Phrases(&["you've hit your", "you’ve hit your"]);

/// Only someone who pays can lift these.
pub const AGENT_OUT_OF_MONEY: Phrases = Phrases(&[
    "out of credits",
    "out of usage credits",
    "spend cap",
    "spend limit",
    "monthly usage limit",
]);

pub const TOO_LONG: Phrases = Phrases(&[
    "context length",
    "context_length",
    "context size",
    "context window",
    "too long",
]);

/// It comes with the status of a rate limit, but no wait will help.
pub const OVER_THE_RATE_ALONE: Phrases = Phrases(&["request too large"]);

pub const MODERATED: Phrases = Phrases(&["moderation", "flagged"]);

pub const UNKNOWN_FIELD: Phrases = Phrases(&[
    "unsupported",
    "not supported",
    "unknown",
    "unrecognized",
    "not permitted",
    "instead",
]);

pub const ABOUT_SCHEMAS: Phrases = Phrases(&["schema", "structured", "response format"]);
