//! Turns one of promptfoo's tests into cases.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::files::Files;
use super::templates::{self, Vars};
use super::test::{Test, keys_but};
use super::vars::{self, Combinations, Loaded};
use super::{assertions, prompt};
use crate::file_io::MEGABYTE;
use crate::formats::json::plain;
use crate::suite::case::Case;
use crate::suite::contents::{MAX_CASES, MAX_FILE_MB, Suite};
use crate::suite::loose::as_list;

const INPUT_NAMES: [&str; 6] = ["input", "prompt", "query", "question", "message", "text"];
/// Variables that describe the case, and are no part of its message.
const CASE_FIELDS: [&str; 3] = ["id", "split", "expected"];
const ASSERTION_KEYS: [&str; 5] = ["type", "value", "metric", "assert", "transform"];

/// What all the tests of one config share.
pub struct Config {
    pub files: Files,
    pub prompt: Option<String>,
    pub default_test: Value,
}

/// Adds the tests of one config to a suite.
pub struct Importer<'a> {
    pub config: &'a Config,
    pub suite: &'a mut Suite,
    /// What has been named as left out for the whole config, since many tests may share it.
    said: BTreeSet<String>,
    input_bytes: u64,
}

impl<'a> Importer<'a> {
    pub fn new(config: &'a Config, suite: &'a mut Suite) -> Self {
        Self {
            config,
            suite,
            said: BTreeSet::new(),
            input_bytes: 0,
        }
    }

    /// `base` is the real folder of the file in which the test stands.
    pub fn add(&mut self, own: &Value, base: &Path, origin: &str) -> Result<()> {
        ensure!(
            own.is_object(),
            "{origin}: a test has `vars` and `assert`, and this has neither"
        );
        let test = Test {
            own,
            defaults: &self.config.default_test,
        };
        for key in test.unknown_keys() {
            self.leave_out_once(format!("a test's `{key}` is not applied"));
        }
        let vars = self.stated_vars(&test, base).context(origin.to_owned())?;
        let expands = test.option("disableVarExpansion") != true;
        let combinations = Combinations::of(vars, expands, &self.config.files)?;
        let count = combinations.count();
        ensure!(
            count.saturating_add(self.suite.cases.len()) <= MAX_CASES,
            "{origin}: with its lists multiplied out, the suite has more than {MAX_CASES} cases"
        );
        for index in 0..count {
            let mut loaded = Loaded::from(combinations.get(index), &self.config.files)?;
            if count > 1
                && let Some(id) = loaded.vars.get("id")
            {
                loaded.case_id = Some(format!("{}-{}", plain(id), index + 1));
            }
            self.add_case(&test, &loaded, origin)?;
        }
        Ok(())
    }

    fn stated_vars(&mut self, test: &Test, base: &Path) -> Result<Vars> {
        let files = &self.config.files;
        let mut read = Vec::new();
        let mut vars = vars::stated(&test.defaults["vars"], &files.folder, files, &mut read)?;
        let own = vars::stated(&test.own["vars"], base, files, &mut read)?;
        // A table's columns are in lower case here, and still replace a default such as `Topic`.
        vars.retain(|name, _| own.contains_key(name) || !own.contains_key(&name.to_lowercase()));
        vars.extend(own);
        for file in read {
            self.suite.note_source(&file);
        }
        Ok(vars)
    }

    fn add_case(&mut self, test: &Test, loaded: &Loaded, origin: &str) -> Result<()> {
        if let Some(reason) = obstacle(test, loaded) {
            self.lose_test(origin, &reason);
            return Ok(());
        }
        let filled = self.filled_prompt(test, loaded);
        let filled = filled.with_context(|| format!("{origin}: cannot fill in the prompt"))?;
        let messages = match prompt::messages_in(&filled) {
            Ok(messages) => messages,
            Err(reason) => {
                self.lose_test(origin, &reason.to_string());
                return Ok(());
            }
        };
        self.name_differences(&messages, loaded);
        self.note_files(&messages.user, loaded);
        self.input_bytes += messages.user.len() as u64;
        ensure!(
            self.input_bytes <= MAX_FILE_MB * MEGABYTE,
            "{origin}: filled in, the tests' messages are more than {MAX_FILE_MB} MB"
        );

        let mut vars = loaded.vars.clone();
        // A judge never sees the skill, so an assertion that quotes it cannot be kept.
        vars.retain(|name, _| !loaded.holding_the_skill.contains(name));
        let mut fields = vars.clone();
        fields.retain(|name, _| CASE_FIELDS.contains(&name.as_str()));
        fields.insert("input".into(), messages.user.into());
        let mut case = Case::from_fields(fields, origin.to_owned())?;
        if let Some(id) = &loaded.case_id {
            case.id = id.clone();
        }
        for assertion in test.assertions() {
            self.add_assertion(assertion, test, &vars, &mut case)?;
        }
        if !test.field("threshold").is_null() {
            self.leave_out_once("a test's `threshold`; each check counts by itself".into());
        }
        self.suite.add_imported(case);
        Ok(())
    }

    fn filled_prompt(&self, test: &Test, loaded: &Loaded) -> Result<String> {
        let prefix = test.affix("prefix");
        let suffix = test.affix("suffix");
        if let Some(prompt) = &self.config.prompt {
            return prompt::fill(&format!("{prefix}{prompt}{suffix}"), &loaded.vars);
        }
        let prefix = templates::fill(&prefix, &loaded.vars)?;
        let suffix = templates::fill(&suffix, &loaded.vars)?;
        let message = message_from_variables(test, loaded);
        Ok(format!("{prefix}{message}{suffix}"))
    }

    fn name_differences(&mut self, messages: &prompt::Messages, loaded: &Loaded) {
        if !messages.system.trim().is_empty() {
            self.leave_out_once("the prompt's system message; the skill takes its place".into());
        }
        for name in &loaded.holding_the_skill {
            self.leave_out_once(format!(
                "the variable `{name}`, which holds the skill; the version under test is given apart"
            ));
        }
        for name in &loaded.unfilled {
            self.leave_out_once(format!(
                "the template in the variable `{name}` cannot be filled in, and stays as text"
            ));
        }
    }

    fn note_files(&mut self, input: &str, loaded: &Loaded) {
        for file in &loaded.files {
            if input.contains(&file.text) {
                self.suite.quoted_files.insert(file.path.clone());
                continue;
            }
            // It is there for an assertion, and may be the answer.
            self.suite.note_source(&file.path);
        }
    }

    fn add_assertion(
        &mut self,
        assertion: &Value,
        test: &Test,
        vars: &Vars,
        case: &mut Case,
    ) -> Result<()> {
        let kind = plain(&assertion["type"]);
        for key in keys_but(assertion, &ASSERTION_KEYS) {
            self.leave_out_once(format!(
                "the `{key}` of `{kind}`; a check is yes or no, and counts once"
            ));
        }
        // Without a threshold, a set means that all of its members must pass.
        if kind == "assert-set" && assertion["threshold"].is_null() {
            for member in as_list(&assertion["assert"]) {
                self.add_assertion(member, test, vars, case)?;
            }
            return Ok(());
        }
        // In promptfoo it only measures, and never fails a test.
        if assertion["weight"] == 0 {
            self.leave_out_once(format!("`{kind}` with a weight of 0"));
            return Ok(());
        }
        let is_transformed = !assertion["transform"].is_null() || test.is_transformed();
        let reason = match assertions::check_for(assertion, vars) {
            Ok(_) if is_transformed => "tests what a `transform` makes of the answer".into(),
            Ok(spec) => return case.add_check(spec),
            Err(reason) => format!("{reason:#}"),
        };
        let what = format!("{}: the assertion `{kind}` {reason}", case.origin);
        self.suite.lose_assertion(what);
        Ok(())
    }

    fn lose_test(&mut self, origin: &str, reason: &str) {
        let what = format!("{origin}: the whole test, since {reason}");
        self.suite.lose_assertion(what);
    }

    fn leave_out_once(&mut self, what: String) {
        if !self.said.contains(&what) {
            let config = self.config.files.config.display();
            self.suite.left_out.push(format!("{config}: {what}"));
            self.said.insert(what);
        }
    }
}

/// Why the model cannot be asked what promptfoo would ask it.
fn obstacle(test: &Test, loaded: &Loaded) -> Option<String> {
    if let Some(name) = loaded.computed.first() {
        return Some(format!(
            "`{name}` comes from a script, a PDF or a media file"
        ));
    }
    if !test.option("transformVars").is_null() {
        return Some("`transformVars` changes its variables".into());
    }
    let has_output = !test.field("providerOutput").is_null();
    has_output.then(|| "`providerOutput` stands in for the model".into())
}

/// With no prompt, the model gets every variable but those that are there for the assertions.
fn message_from_variables(test: &Test, loaded: &Loaded) -> String {
    let asserted = templates::variables_in(&json!(test.assertions()).to_string());
    let mut vars = loaded.vars.clone();
    vars.retain(|name, _| !loaded.holding_the_skill.contains(name));
    let mut sent = Vec::new();
    for (name, value) in &vars {
        let key = name.to_lowercase();
        let is_input = INPUT_NAMES.contains(&key.as_str()) || vars.len() == 1;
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
