//! A check as its author writes it.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::variables;
use crate::text;

const MAX_DESCRIPTION_BYTES: usize = 500;
/// These say how a check is run, and not what it asks for.
const UNDESCRIBED_KEYS: [&str; 4] = ["name", "literal", "render", "timeout_seconds"];

/// The order of the fields is part of the stored fingerprints.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSpec {
    pub name: String,
    pub contains: Option<String>,
    pub equals: Option<String>,
    pub regex: Option<String>,
    pub json: bool,
    pub json_schema: Option<Value>,
    pub min_words: Option<usize>,
    pub max_words: Option<usize>,
    pub min_chars: Option<usize>,
    pub max_chars: Option<usize>,
    pub file_exists: Option<String>,
    pub tool_used: Option<String>,
    pub tool_input: Option<String>,
    pub min_uses: Option<usize>,
    pub max_uses: Option<usize>,
    pub tool_order: Option<Vec<String>>,
    pub command: Option<String>,
    pub judge: Option<String>,
    pub render: Option<String>,
    /// The written file to check, or the name under which a command finds the reply's code.
    pub file: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub not: bool,
    pub ignore_case: bool,
    /// Grade an empty or cut-off answer like any other, where by default it fails.
    pub allow_incomplete: bool,
    /// Braces mean nothing here.
    pub literal: bool,
}

impl CheckSpec {
    /// Only the keys that an author would write.
    pub fn stated(&self) -> Value {
        self.stated_fields().into()
    }

    /// As [`Self::stated`], without the name, which changes no result.
    pub fn tests(&self) -> Value {
        let unnamed = Self {
            name: String::new(),
            ..self.clone()
        };
        unnamed.stated()
    }

    /// What it tests, in a line.
    pub fn describe(&self) -> String {
        let mut tests = Vec::new();
        for (key, value) in self.stated_fields() {
            if !UNDESCRIBED_KEYS.contains(&key.as_str()) {
                tests.push(format!("{key} = {value}"));
            }
        }
        text::one_line(&tests.join(", "), MAX_DESCRIPTION_BYTES)
    }

    fn stated_fields(&self) -> Map<String, Value> {
        let mut fields = json!(self).as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null() && *value != false);
        fields
    }

    /// The names of the variables that a case must have for this check.
    pub(super) fn variables(&self) -> Vec<String> {
        if self.literal {
            return Vec::new();
        }
        let schema = self.json_schema.as_ref().map(Value::to_string);
        let texts = [
            &self.contains,
            &self.equals,
            &self.regex,
            &self.judge,
            &self.command,
            &self.render,
            &self.file,
            &self.file_exists,
            &self.tool_used,
            &self.tool_input,
            &schema,
        ];
        let texts = texts.into_iter().flatten();
        let names = texts.flat_map(|text| variables::named_in(text));
        names.map(str::to_owned).collect()
    }

    /// Whether one of its texts differs from case to case.
    pub(super) fn varies(&self, text: &str) -> bool {
        !self.literal && !variables::named_in(text).is_empty()
    }

    pub(super) fn runs_programs(&self) -> bool {
        self.command.is_some() || self.render.is_some()
    }

    pub(super) fn ensure_texts_are_usable(&self) -> Result<()> {
        for script in [&self.command, &self.render].into_iter().flatten() {
            ensure!(
                !has_variable_in_here_document(script),
                "a {{{{variable}}}} cannot stand safely in or after a here-document; \
                 pass it as an argument"
            );
        }
        let texts = [&self.contains, &self.regex, &self.judge, &self.command];
        ensure!(
            texts.into_iter().flatten().all(|text| !text.is_empty()),
            "an empty text would pass on anything; fill it in"
        );
        Ok(())
    }

    /// An author who sets a modifier relies on it, so one that would do nothing is refused.
    pub(super) fn ensure_modifiers_apply(&self) -> Result<()> {
        ensure!(
            self.render.is_none() || self.judge.is_some(),
            "`render` makes a picture for a `judge`; add the question"
        );
        ensure!(
            self.timeout_seconds.is_none() || self.runs_programs(),
            "`timeout_seconds` limits only a `command` or a `render`; remove it"
        );
        ensure!(
            !self.ignore_case || self.can_ignore_case(),
            "`ignore_case` works only on `contains`, `equals`, `regex`, `file_exists` and \
             `tool_used`; {}",
            self.remedy_for_ignore_case()
        );
        Ok(())
    }

    fn can_ignore_case(&self) -> bool {
        let texts = [
            &self.contains,
            &self.equals,
            &self.regex,
            &self.file_exists,
            &self.tool_used,
        ];
        texts.iter().any(|text| text.is_some()) && self.tool_order.is_none()
    }

    fn remedy_for_ignore_case(&self) -> &'static str {
        if self.command.is_some() {
            "remove it, and have the command ignore case, as `grep -i` does"
        } else if self.judge.is_some() {
            "remove it, and say in the question that case does not matter"
        } else if self.tool_order.is_some() {
            "give `tool_order` a check without it, and the tools' exact names"
        } else {
            "remove it"
        }
    }
}

fn has_variable_in_here_document(script: &str) -> bool {
    let Some((_, after_operator)) = script.split_once("<<") else {
        return false;
    };
    let is_here_string = after_operator.starts_with('<');
    let (_, document) = after_operator.split_once('\n').unwrap_or_default();
    !is_here_string && !variables::named_in(document).is_empty()
}
