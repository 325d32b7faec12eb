//! A yes/no check, made ready to run.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fancy_regex::Regex;
use globset::GlobBuilder;
use serde_json::Value;

use super::check_spec::CheckSpec;
use super::variables::{self, Variables};
use crate::words::composed;

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;

pub struct Check {
    pub name: String,
    pub spec: CheckSpec,
    pub method: Method,
    /// `file:line`, for messages.
    pub origin: String,
}

pub enum Method {
    /// Passes when all of them hold.
    Code(Vec<Test>),
    Command(String),
    Judge(String),
}

pub enum Test {
    Contains(String),
    Equals(String),
    Matches(Pattern),
    Json,
    /// With its validator, unless it holds variables.
    Schema(Value, Option<Box<jsonschema::Validator>>),
    Words(RangeInclusive<usize>),
    Chars(RangeInclusive<usize>),
    FileExists(String),
    ToolUsed {
        name: String,
        input: Option<Pattern>,
        uses: RangeInclusive<usize>,
    },
    ToolOrder(Vec<String>),
}

/// A regular expression, compiled once unless it holds variables.
pub struct Pattern {
    pub source: String,
    compiled: Option<Regex>,
}

impl Pattern {
    fn new(source: &str, spec: &CheckSpec) -> Result<Self> {
        let flags = if spec.ignore_case { "(?i)" } else { "" };
        let source = format!("{flags}{}", composed(source));
        let varies = spec.varies(&source);
        let sample = if varies {
            with_sample_values(&source)
        } else {
            source.clone()
        };
        let compiled =
            Regex::new(&sample).map_err(|error| anyhow!("bad regex `{source}`: {error}"))?;
        Ok(Self {
            source,
            compiled: (!varies).then_some(compiled),
        })
    }

    /// A variable's value is matched as plain text.
    pub fn is_match(&self, text: &str, case: &impl Variables) -> Result<bool> {
        let text = composed(text);
        if let Some(regex) = &self.compiled {
            return Ok(regex.is_match(&*text)?);
        }
        let source = variables::replace(&self.source, |name| {
            regex::escape(&composed(case.value_of(name)))
        });
        Ok(Regex::new(&source)?.is_match(&*text)?)
    }
}

impl Check {
    pub fn new(spec: CheckSpec, origin: String) -> Result<Self> {
        let method = method(&spec).with_context(|| format!("{origin}: check `{}`", spec.name))?;
        Ok(Self {
            name: spec.name.clone(),
            spec,
            method,
            origin,
        })
    }

    /// One of the check's texts, with the case's variables in it.
    pub fn fill<'a>(&self, template: &'a str, case: &impl Variables) -> Cow<'a, str> {
        if self.spec.literal {
            template.into()
        } else {
            variables::fill(template, case).into()
        }
    }

    /// The check's schema, with the case's variables in its strings.
    pub fn schema_for(
        &self,
        schema: &Value,
        case: &impl Variables,
    ) -> Result<jsonschema::Validator> {
        let filled = variables::replace(&schema.to_string(), |name| {
            escaped_for_json(case.value_of(name))
        });
        validator(&serde_json::from_str(&filled)?)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
    }

    /// Whether it looks at what only an agent does.
    pub fn needs_agent(&self) -> bool {
        let spec = &self.spec;
        // For a program, `file` may just name where the reply's code is saved.
        let reads_file = spec.file.is_some() && !spec.runs_programs();
        reads_file
            || spec.file_exists.is_some()
            || spec.tool_used.is_some()
            || spec.tool_order.is_some()
    }

    pub fn runs_programs(&self) -> bool {
        self.spec.runs_programs()
    }
}

fn method(spec: &CheckSpec) -> Result<Method> {
    let tests = code_tests(spec)?;
    spec.ensure_texts_are_usable()?;
    let method = match (&spec.judge, &spec.command) {
        (Some(question), None) if tests.is_empty() => Method::Judge(question.clone()),
        (None, Some(command)) if tests.is_empty() => Method::Command(command.clone()),
        (None, None) if tests.is_empty() => bail!(
            "it tests nothing; give it `contains`, `equals`, `regex`, `json`, `json_schema`, \
             a length such as `max_words`, `file_exists`, `tool_used`, `command` or `judge`"
        ),
        (None, None) => Method::Code(tests),
        _ => bail!("`judge` and `command` stand alone; split this into separate checks"),
    };
    spec.ensure_modifiers_apply()?;
    Ok(method)
}

fn code_tests(spec: &CheckSpec) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    if let Some(part) = &spec.contains {
        tests.push(Test::Contains(part.clone()));
    }
    if let Some(whole) = &spec.equals {
        tests.push(Test::Equals(whole.clone()));
    }
    if let Some(source) = &spec.regex {
        tests.push(Test::Matches(Pattern::new(source, spec)?));
    }
    if spec.json {
        tests.push(Test::Json);
    }
    if let Some(schema) = &spec.json_schema {
        let compiled = Box::new(validator(schema)?);
        let is_fixed = !spec.varies(&schema.to_string());
        tests.push(Test::Schema(schema.clone(), is_fixed.then_some(compiled)));
    }
    if let Some(words) = range(spec.min_words, spec.max_words)? {
        tests.push(Test::Words(words));
    }
    if let Some(chars) = range(spec.min_chars, spec.max_chars)? {
        tests.push(Test::Chars(chars));
    }
    if let Some(glob) = &spec.file_exists {
        GlobBuilder::new(&with_sample_values(glob)).build()?;
        tests.push(Test::FileExists(glob.clone()));
    }
    if let Some(test) = tool_test(spec)? {
        tests.push(test);
    }
    if let Some(order) = &spec.tool_order {
        tests.push(Test::ToolOrder(order.clone()));
    }
    Ok(tests)
}

fn tool_test(spec: &CheckSpec) -> Result<Option<Test>> {
    // A tool must be used at least once, unless `max_uses = 0` forbids it.
    let implied_min = spec.max_uses.map(|max| max.min(1));
    let uses = range(spec.min_uses.or(implied_min), spec.max_uses)?;
    let input = match &spec.tool_input {
        Some(source) => Some(Pattern::new(source, spec)?),
        None => None,
    };
    let Some(name) = &spec.tool_used else {
        ensure!(
            uses.is_none() && input.is_none(),
            "`tool_input`, `min_uses` and `max_uses` need `tool_used`"
        );
        return Ok(None);
    };
    Ok(Some(Test::ToolUsed {
        name: name.clone(),
        input,
        uses: uses.unwrap_or(1..=usize::MAX),
    }))
}

/// `None` if neither end is given.
fn range(min: Option<usize>, max: Option<usize>) -> Result<Option<RangeInclusive<usize>>> {
    if min.is_none() && max.is_none() {
        return Ok(None);
    }
    let range = min.unwrap_or(0)..=max.unwrap_or(usize::MAX);
    ensure!(!range.is_empty(), "its minimum is above its maximum");
    Ok(Some(range))
}

/// Lets a pattern's syntax be checked before there is a case.
fn with_sample_values(template: &str) -> String {
    variables::replace(template, |_| "x".into())
}

/// As `text` stands between the quotes of a JSON string.
fn escaped_for_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn validator(schema: &Value) -> Result<jsonschema::Validator> {
    jsonschema::validator_for(schema).map_err(|error| anyhow!("bad JSON Schema: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(toml: &str) -> Result<Check> {
        Check::new(toml::from_str(toml).unwrap(), "suite.toml:1".into())
    }

    #[test]
    fn a_modifier_that_would_do_nothing_is_refused_with_a_remedy() {
        for (toml, remedy) in [
            ("command = 'true'\nignore_case = true", "`grep -i`"),
            ("judge = 'Kind?'\nignore_case = true", "say in the question"),
            ("tool_order = ['a']\nignore_case = true", "exact names"),
            (
                "tool_order = ['a']\ncontains = 'a'\nignore_case = true",
                "exact names",
            ),
            ("json = true\nignore_case = true", "remove it"),
            (
                "contains = 'a'\ntimeout_seconds = 5",
                "limits only a `command`",
            ),
            (
                "judge = 'Kind?'\ntimeout_seconds = 5",
                "limits only a `command`",
            ),
            ("contains = 'a'\nrender = 'true'", "add the question"),
        ] {
            let error = format!("{:#}", check(toml).err().expect(toml));
            assert!(error.contains(remedy), "{toml}: {error}");
        }
    }

    #[test]
    fn a_modifier_that_applies_is_accepted() {
        for toml in [
            "contains = 'a'\nmax_words = 5\nignore_case = true",
            "tool_used = 'bash'\nignore_case = true",
            "command = 'true'\ntimeout_seconds = 5",
            "judge = 'Round?'\nrender = 'true'\ntimeout_seconds = 5",
        ] {
            check(toml).expect(toml);
        }
    }

    #[test]
    fn a_tool_must_be_used_once_unless_it_is_forbidden() {
        for (limits, wanted) in [
            ("", 1..=usize::MAX),
            ("max_uses = 3", 1..=3),
            ("max_uses = 0", 0..=0),
        ] {
            let spec = toml::from_str(&format!("tool_used = 'a'\n{limits}")).unwrap();
            let Some(Test::ToolUsed { uses, .. }) = tool_test(&spec).unwrap() else {
                panic!("no test for `{limits}`");
            };
            assert_eq!(uses, wanted);
        }
    }
}
