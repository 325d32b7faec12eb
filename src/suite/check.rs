//! A yes/no check: as the author writes it, and made ready to run.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fancy_regex::Regex;
use globset::GlobBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Case, variables};
use crate::words::composed;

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
        let source = format!(
            "{}{}",
            if spec.ignore_case { "(?i)" } else { "" },
            composed(source)
        );
        let varies = !spec.literal && !variables::named_in(&source).is_empty();
        let sample = if varies {
            variables::replace(&source, |_| "x".into())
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
    pub fn is_match(&self, text: &str, case: &Case) -> Result<bool> {
        let escaped =
            |name: &str| regex::escape(&composed(case.variable(name).unwrap_or_default()));
        let text = &*composed(text);
        Ok(match &self.compiled {
            Some(regex) => regex.is_match(text)?,
            None => Regex::new(&variables::replace(&self.source, escaped))?.is_match(text)?,
        })
    }
}

impl CheckSpec {
    /// What it tests, in a line.
    pub fn describe(&self) -> String {
        let stated = self.stated();
        let tests = stated.as_object().into_iter().flatten().filter(|(key, _)| {
            !["name", "literal", "render", "timeout_seconds"].contains(&key.as_str())
        });
        crate::text::one_line(
            &tests
                .map(|(key, value)| format!("{key} = {value}"))
                .collect::<Vec<_>>()
                .join(", "),
            500,
        )
    }

    /// As [`Self::stated`], without the name, which changes no result.
    pub fn tests(&self) -> Value {
        let unnamed = Self {
            name: String::new(),
            ..self.clone()
        };
        unnamed.stated()
    }

    /// Only the keys that an author would write.
    pub fn stated(&self) -> Value {
        let fields = serde_json::json!(self)
            .as_object()
            .cloned()
            .unwrap_or_default();
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null() && *value != false)
            .collect()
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
    pub fn fill<'a>(&self, template: &'a str, case: &Case) -> Cow<'a, str> {
        if self.spec.literal {
            template.into()
        } else {
            variables::fill(template, case).into()
        }
    }

    /// The check's schema, with the case's variables in its strings.
    pub fn schema_for(&self, schema: &Value, case: &Case) -> Result<jsonschema::Validator> {
        let quoted = |name: &str| {
            let quoted = Value::from(case.variable(name).unwrap_or_default()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        validator(&serde_json::from_str(&variables::replace(
            &schema.to_string(),
            quoted,
        ))?)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.spec.timeout_seconds.unwrap_or(30))
    }

    /// Whether it looks at what only an agent does.
    pub fn needs_agent(&self) -> bool {
        let spec = &self.spec;
        let reads_file = spec.file.is_some() && spec.command.is_none() && spec.render.is_none();
        reads_file
            || spec.file_exists.is_some()
            || spec.tool_used.is_some()
            || spec.tool_order.is_some()
    }

    pub fn runs_programs(&self) -> bool {
        self.spec.command.is_some() || self.spec.render.is_some()
    }

    /// An empty variable would make `contains` pass on anything, so it is refused like a missing one.
    pub fn validate_for(&self, case: &Case) -> Result<()> {
        let spec = &self.spec;
        let schema = spec.json_schema.as_ref().map(Value::to_string);
        let texts = [
            &spec.contains,
            &spec.equals,
            &spec.regex,
            &spec.judge,
            &spec.command,
            &spec.render,
            &spec.file,
            &spec.file_exists,
            &spec.tool_used,
            &spec.tool_input,
            &schema,
        ];
        for name in texts
            .into_iter()
            .flatten()
            .filter(|_| !spec.literal)
            .flat_map(|text| variables::named_in(text))
        {
            ensure!(
                case.variable(name).is_some_and(|value| !value.is_empty()),
                "{}: check `{}` needs {{{{{name}}}}}, but the case at {} has no `{name}`; fill it in or correct the name",
                self.origin,
                self.name,
                case.origin
            );
        }
        Ok(())
    }
}

fn method(spec: &CheckSpec) -> Result<Method> {
    let tests = tests(spec)?;
    ensure!(
        spec.render.is_none() || spec.judge.is_some(),
        "`render` makes a picture for a `judge`; add the question"
    );
    let in_here_document = |script: &String| {
        script.split_once("<<").is_some_and(|(_, rest)| {
            !rest.starts_with('<')
                && rest
                    .split_once('\n')
                    .is_some_and(|(_, text)| !variables::named_in(text).is_empty())
        })
    };
    ensure!(
        ![&spec.command, &spec.render]
            .into_iter()
            .flatten()
            .any(in_here_document),
        "a {{{{variable}}}} cannot stand safely in or after a here-document; pass it as an argument"
    );
    let given = [&spec.contains, &spec.regex, &spec.judge, &spec.command];
    ensure!(
        given.into_iter().flatten().all(|text| !text.is_empty()),
        "an empty text would pass on anything; fill it in"
    );
    match (&spec.judge, &spec.command, tests.is_empty()) {
        (Some(question), None, true) => Ok(Method::Judge(question.clone())),
        (None, Some(command), true) => Ok(Method::Command(command.clone())),
        (None, None, false) => Ok(Method::Code(tests)),
        (None, None, true) => bail!(
            "it tests nothing; give it `contains`, `equals`, `regex`, `json`, `json_schema`, a length such as `max_words`, \
             `file_exists`, `tool_used`, `command` or `judge`"
        ),
        _ => bail!("`judge` and `command` stand alone; split this into separate checks"),
    }
}

fn tests(spec: &CheckSpec) -> Result<Vec<Test>> {
    let range = |least: Option<usize>, most: Option<usize>| {
        let range = least.unwrap_or(0)..=most.unwrap_or(usize::MAX);
        ensure!(!range.is_empty(), "its minimum is above its maximum");
        Ok(least.or(most).map(|_| range))
    };
    let pattern = |source: &Option<String>| {
        source
            .as_ref()
            .map(|source| Pattern::new(source, spec))
            .transpose()
    };
    let mut tests = Vec::new();
    tests.extend(spec.contains.clone().map(Test::Contains));
    tests.extend(spec.equals.clone().map(Test::Equals));
    tests.extend(pattern(&spec.regex)?.map(Test::Matches));
    tests.extend(spec.json.then_some(Test::Json));
    if let Some(schema) = &spec.json_schema {
        let compiled = Box::new(validator(schema)?);
        let is_fixed = spec.literal || variables::named_in(&schema.to_string()).is_empty();
        tests.push(Test::Schema(schema.clone(), is_fixed.then_some(compiled)));
    }
    tests.extend(range(spec.min_words, spec.max_words)?.map(Test::Words));
    tests.extend(range(spec.min_chars, spec.max_chars)?.map(Test::Chars));
    if let Some(glob) = &spec.file_exists {
        GlobBuilder::new(&variables::replace(glob, |_| "x".into())).build()?;
        tests.push(Test::FileExists(glob.clone()));
    }
    let (uses, input) = (
        range(
            spec.min_uses.or(spec.max_uses.map(|most| most.min(1))),
            spec.max_uses,
        )?,
        pattern(&spec.tool_input)?,
    );
    match &spec.tool_used {
        Some(name) => tests.push(Test::ToolUsed {
            name: name.clone(),
            input,
            uses: uses.unwrap_or(1..=usize::MAX),
        }),
        None => ensure!(
            uses.is_none() && input.is_none(),
            "`tool_input`, `min_uses` and `max_uses` need `tool_used`"
        ),
    }
    tests.extend(spec.tool_order.clone().map(Test::ToolOrder));
    Ok(tests)
}

fn validator(schema: &Value) -> Result<jsonschema::Validator> {
    jsonschema::validator_for(schema).map_err(|error| anyhow!("bad JSON Schema: {error}"))
}
