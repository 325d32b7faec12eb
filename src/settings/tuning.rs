//! The settings that go into a request as they are.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Fields of a request that the budget or the grading relies on, and what sets each instead.
const OWN_FIELDS: [(&str, &str); 13] = [
    ("model", "set `model`"),
    ("models", "set `model`"),
    ("max_tokens", "set `max_output_tokens`"),
    ("max_completion_tokens", "set `max_output_tokens`"),
    ("max_output_tokens", "set it at the top of the file"),
    ("temperature", "set it at the top of the file"),
    ("service_tier", "set it beside `extra_body`"),
    ("messages", "the skill and the case make the prompt"),
    ("input", "the skill and the case make the prompt"),
    ("system", "the skill and the case make the prompt"),
    ("instructions", "the skill and the case make the prompt"),
    ("n", "a call has one answer"),
    ("stream", "an answer is read whole"),
];

#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub reasoning_effort: Option<String>,
    pub service_tier: Option<ServiceTier>,
    pub extra_body: ExtraBody,
}

/// Providers have three words for the standard tier, and each gets the one that the user wrote.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceTier {
    Auto,
    Default,
    Standard,
    StandardOnly,
    Flex,
    Priority,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct ExtraBody(Map<String, Value>);

impl TryFrom<Map<String, Value>> for ExtraBody {
    type Error = anyhow::Error;

    fn try_from(fields: Map<String, Value>) -> Result<Self> {
        for (field, instead) in OWN_FIELDS {
            if fields.contains_key(field) {
                bail!("`extra_body` cannot hold `{field}`; {instead}");
            }
        }
        Ok(Self(fields))
    }
}

impl ExtraBody {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tables are merged, and any other value replaces what `body` has.
    pub fn add_to(&self, body: &mut Map<String, Value>) {
        merge(body, &self.0);
    }
}

fn merge(base: &mut Map<String, Value>, top: &Map<String, Value>) {
    for (name, value) in top {
        match (base.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            _ => drop(base.insert(name.clone(), value.clone())),
        }
    }
}

impl Tuning {
    /// These settings, with those of `general` where these are silent.
    pub(super) fn over(self, mut general: Self) -> Self {
        self.extra_body.add_to(&mut general.extra_body.0);
        Self {
            reasoning_effort: self.reasoning_effort.or(general.reasoning_effort),
            service_tier: self.service_tier.or(general.service_tier),
            extra_body: general.extra_body,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::settings::Settings;

    #[test]
    fn a_providers_own_fields_are_merged_over_the_general_ones() {
        let settings = "reasoning_effort = 'low'\nextra_body = { a = 1, deep = { b = 2 } }\n\
                        [providers.vllm]\nextra_body = { a = 3, deep = { c = 4 } }";
        let settings: Settings = toml::from_str(settings).unwrap();
        let tuning = settings.provider("vllm").unwrap().tuning;
        assert_eq!(tuning.reasoning_effort.unwrap(), "low");
        assert_eq!(
            json!(tuning.extra_body),
            json!({"a": 3, "deep": {"b": 2, "c": 4}})
        );
    }

    #[test]
    fn no_extra_field_lifts_the_cap() {
        let error = toml::from_str::<Settings>("extra_body = { max_tokens = 9 }").unwrap_err();
        assert!(
            error.to_string().contains("set `max_output_tokens`"),
            "{error}"
        );
    }
}
