//! Which part of a request a server objects to, from the words of its refusal.

use crate::model::phrases::{ABOUT_SCHEMAS, TOO_LONG, UNKNOWN_FIELD};

const CAP_FIELDS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
];
const TOO_LARGE: [&str; 8] = [
    "too large",
    "at most",
    "less than",
    "greater than",
    "range",
    "maximum",
    "exceed",
    "<=",
];
const NO_SYSTEM_ROLE: [&str; 7] = [
    "system role",
    "role 'system'",
    "not support 'system'",
    "system message",
    "developer instruction",
    "roles must alternate",
    "only user and assistant roles",
];

/// A part of a request that it can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    Temperature,
    ReasoningEffort,
    ServiceTier,
    CacheOptions,
    CacheMarks,
    Schema,
    Seed,
    SystemRole,
}

/// A refusal's words, in lower case.
pub struct Complaint(String);

impl Complaint {
    pub fn new(words: &str) -> Self {
        Self(words.to_lowercase())
    }

    fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    pub fn is_about(&self, feature: Feature) -> bool {
        match feature {
            Feature::Temperature => self.has_any(&["temperature"]),
            Feature::ReasoningEffort => self.has_any(&["effort"]),
            Feature::ServiceTier => self.has_any(&["service_tier", "service tier", "flex"]),
            Feature::CacheOptions => self.has_any(&["prompt_cache_options", "prompt_cache_key"]),
            Feature::CacheMarks => self.has_any(&["prompt_cache_breakpoint", "cache_control"]),
            Feature::Schema => {
                let fields = [
                    "response_format",
                    "text.format",
                    "output_config",
                    "output format",
                ];
                self.has_any(&fields) || ABOUT_SCHEMAS.are_in(&self.0)
            }
            Feature::Seed => self.has_any(&["seed"]),
            Feature::SystemRole => self.has_any(&NO_SYSTEM_ROLE),
        }
    }

    pub fn is_about_the_name_of(&self, cap_field: &str) -> bool {
        UNKNOWN_FIELD.are_in(&self.0) && self.0.contains(cap_field)
    }

    pub fn is_about_the_size_of(&self, cap: u32) -> bool {
        let mut numbers = self.0.split(|c: char| !c.is_ascii_digit());
        let names_the_cap = self.has_any(&CAP_FIELDS) || numbers.any(|it| it.parse() == Ok(cap));
        // A cap must be above the budget for thinking, and a lower one would be no help.
        names_the_cap && self.has_any(&TOO_LARGE) && !self.has_any(&["budget_tokens"])
    }

    /// Whether the prompt's length has a part in it.
    pub fn is_about_the_context(&self) -> bool {
        TOO_LONG.are_in(&self.0)
            || self.has_any(&["context limit", "input tokens", "max_model_len"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_that_is_too_large_is_told_from_a_prompt_that_is() {
        for (words, is_about_the_cap) in [
            (
                "max_tokens is too large: 25000. This model supports at most 16384",
                true,
            ),
            (
                "max_tokens: 25000 > 8192, which is the maximum allowed",
                true,
            ),
            (
                "The maximum context length is 8192. You asked for 4600 + 25000 tokens",
                true,
            ),
            (
                "The maximum context length is 128000 tokens, and your messages have 250000",
                false,
            ),
        ] {
            assert_eq!(
                Complaint::new(words).is_about_the_size_of(25_000),
                is_about_the_cap,
                "{words}"
            );
        }
    }
}
