//! Turns one of promptfoo's tests into a case.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::assertions;
use super::templates::{self, Vars};
use crate::file_io;
use crate::formats::json::plain;
use crate::skill::links;
use crate::suite::case::Case;
use crate::suite::contents::Suite;
use crate::suite::loose::as_list;

const MAX_VARIABLE_MB: u64 = 16;
const INPUT_NAMES: [&str; 6] = ["input", "prompt", "query", "question", "message", "text"];
/// Variables that describe the case, and are no part of its message.
const CASE_FIELDS: [&str; 3] = ["id", "split", "expected"];

/// What all the tests of one file share.
pub struct PromptfooConfig<'a> {
    pub path: &'a Path,
    pub prompt: Option<&'a str>,
    pub default_test: &'a Value,
}

impl PromptfooConfig<'_> {
    pub fn file_beside(&self, name: &str) -> Result<PathBuf> {
        let folder = file_io::real_folder_of(self.path)?;
        links::inside(&folder, name).with_context(|| {
            let path = self.path.display();
            format!("{path}: there is no `{name}` inside {}", folder.display())
        })
    }
}

/// A test with the defaults applied, and with the files that its variables name read.
struct FullTest<'a> {
    own: &'a Value,
    defaults: &'a Value,
    vars: Vars,
    files: Vec<VariableFile>,
    assertions: Vec<&'a Value>,
}

struct VariableFile {
    path: PathBuf,
    text: String,
}

pub fn add(
    test: &Value,
    origin: String,
    config: &PromptfooConfig,
    suite: &mut Suite,
) -> Result<()> {
    let test = FullTest::new(test, config)?;
    let input = test
        .input(config.prompt)
        .with_context(|| format!("{origin}: cannot fill in the prompt"))?;
    for file in &test.files {
        if input.contains(file.text.trim()) {
            suite.quoted_files.insert(file.path.clone());
        } else {
            // It is there for an assertion, and may be the answer.
            suite.note_source(&file.path);
        }
    }
    let mut fields = test.vars.clone();
    fields.retain(|name, _| CASE_FIELDS.contains(&name.as_str()));
    fields.insert("input".into(), input.into());
    let mut case = Case::from_fields(fields, origin)?;
    for assertion in &test.assertions {
        add_assertion(assertion, &test, &mut case, suite)?;
    }
    suite.add_imported(case);
    Ok(())
}

fn add_assertion(
    assertion: &Value,
    test: &FullTest,
    case: &mut Case,
    suite: &mut Suite,
) -> Result<()> {
    // Without a threshold, a set means that all of its members must pass.
    if assertion["type"] == "assert-set" && assertion["threshold"].is_null() {
        for member in as_list(&assertion["assert"]) {
            add_assertion(member, test, case, suite)?;
        }
        return Ok(());
    }
    let kind = plain(&assertion["type"]);
    let is_transformed = !assertion["transform"].is_null() || !test.option("transform").is_null();
    match assertions::check_for(assertion, &test.vars) {
        Some(spec) if !is_transformed => case.add_check(spec)?,
        _ => suite.lose_assertion(format!(
            "{}: the assertion `{kind}` has no counterpart, or uses a variable that is not set",
            case.origin
        )),
    }
    for scale in ["weight", "threshold"] {
        if !assertion[scale].is_null() || !test.own[scale].is_null() {
            suite.left_out.push(format!(
                "{}: the `{scale}` of `{kind}`; a check is yes or no, and counts once",
                case.origin
            ));
        }
    }
    Ok(())
}

impl<'a> FullTest<'a> {
    fn new(own: &'a Value, config: &PromptfooConfig<'a>) -> Result<Self> {
        let mut test = Self {
            own,
            defaults: config.default_test,
            vars: Vars::new(),
            files: Vec::new(),
            assertions: Vec::new(),
        };
        for layer in [config.default_test, own] {
            for (name, value) in layer["vars"].as_object().into_iter().flatten() {
                test.set_variable(name, value, config)?;
            }
            test.assertions.extend(as_list(&layer["assert"]));
        }
        Ok(test)
    }

    fn set_variable(&mut self, name: &str, value: &Value, config: &PromptfooConfig) -> Result<()> {
        let Some(file) = value.as_str().and_then(|text| text.strip_prefix("file://")) else {
            self.vars.insert(name.into(), value.clone());
            return Ok(());
        };
        let path = config.file_beside(file)?;
        let text = file_io::read(&path, MAX_VARIABLE_MB)?;
        self.vars.insert(name.into(), text.as_str().into());
        self.files.push(VariableFile { path, text });
        Ok(())
    }

    fn option(&self, name: &str) -> &Value {
        let own = self.own["options"].get(name);
        own.unwrap_or(&self.defaults["options"][name])
    }

    /// The user's message.
    fn input(&self, prompt: Option<&str>) -> Result<String> {
        let message = match prompt {
            Some(prompt) => templates::fill(prompt, &self.vars)?,
            None => self.message_from_variables(),
        };
        let prefix = plain(self.option("prefix"));
        let suffix = plain(self.option("suffix"));
        Ok(format!("{prefix}{message}{suffix}"))
    }

    /// With no prompt, the model gets every variable but those that are there for the assertions.
    fn message_from_variables(&self) -> String {
        let asserted = templates::variables_in(&json!(self.assertions).to_string());
        let mut sent = Vec::new();
        for (name, value) in &self.vars {
            let key = name.to_lowercase();
            let is_input = INPUT_NAMES.contains(&key.as_str()) || self.vars.len() == 1;
            let is_for_grading = CASE_FIELDS.contains(&key.as_str()) || asserted.contains(&key);
            if is_input || !is_for_grading {
                sent.push((name, plain(value)));
            }
        }
        if let [(_, only)] = &sent[..] {
            return only.clone();
        }
        sent.iter()
            .map(|(name, value)| format!("{name}: {value}\n"))
            .collect()
    }
}
