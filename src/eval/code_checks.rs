//! The checks that need neither a model nor a program.

use std::ops::RangeInclusive;

use anyhow::Result;
use globset::GlobBuilder;
use serde_json::Value;

use super::rollout::Grade;
use crate::model::{File, Reply};
use crate::suite::{Case, Check, Method, Test, variables};
use crate::text::one_line;
use crate::words::composed;

/// A grade without looking, if the answer or its file is missing, or is cut off and the missing
/// part could have changed the result.
pub fn incompleteness(check: &Check, case: &Case, reply: &Reply) -> Option<Grade> {
    if !check.runs_programs()
        && let Some(name) = &check.spec.file
    {
        let name = check.fill(name, case);
        if written(reply, &name).is_none() {
            return Some(missing_file(check, reply, &name));
        }
    }
    if check.spec.allow_incomplete {
        return None;
    }
    let is_empty =
        reply.text.is_empty() && (reads_only_the_text(check) || !reply.transcript.has_actions());
    if reply.is_cut_off && (is_empty || !holds_whatever_follows(check, case)) {
        return Some(Grade::fail(check, reply.cut_off_cause()));
    }
    is_empty.then(|| Grade::fail(check, "the answer is empty"))
}

fn missing_file(check: &Check, reply: &Reply, name: &str) -> Grade {
    let path = name.trim_start_matches("./");
    if reply.transcript.not_kept().any(|it| it == path) {
        Grade::without_file(check, name)
    } else if reply.transcript.deleted().any(|it| it == path) {
        Grade::fail(check, &format!("it deleted `{name}`"))
    } else {
        Grade::fail(check, &format!("it did not write `{name}`"))
    }
}

fn written<'a>(reply: &'a Reply, name: &str) -> Option<&'a File> {
    let name = name.trim_start_matches("./");
    reply.files.iter().find(|file| file.name == name)
}

fn reads_only_the_text(check: &Check) -> bool {
    matches!(check.method, Method::Code(_)) && check.spec.file.is_none() && !check.needs_agent()
}

/// Whether an answer that passes would still pass if it went on.
fn holds_whatever_follows(check: &Check, case: &Case) -> bool {
    let Method::Code(tests) = &check.method else {
        return false;
    };
    !check.spec.not && tests.iter().all(|test| asks_only_for_presence(test, case))
}

fn asks_only_for_presence(test: &Test, case: &Case) -> bool {
    match test {
        Test::Contains(_) | Test::FileExists(_) | Test::ToolOrder(_) => true,
        Test::Matches(pattern) => {
            !["$", r"\z", r"\Z", "(?!"]
                .iter()
                .any(|sign| pattern.source.contains(sign))
                && !pattern.is_match("", case).unwrap_or(true)
        }
        Test::Words(range) | Test::Chars(range) | Test::ToolUsed { uses: range, .. } => {
            *range.end() == usize::MAX
        }
        Test::Equals(_) | Test::Json | Test::Schema(..) => false,
    }
}

pub fn grade(check: &Check, tests: &[Test], case: &Case, reply: &Reply) -> Grade {
    let file = check.spec.file.as_ref();
    let text = match file.and_then(|name| written(reply, &check.fill(name, case))) {
        Some(file) => String::from_utf8_lossy(&file.bytes).trim().to_owned(),
        None => reply.text.clone(),
    };
    let examiner = Examiner {
        check,
        case,
        reply,
        text,
    };
    let mut what_holds = Vec::new();
    for test in tests {
        match examiner.examine(test) {
            Ok(seen) if seen.holds => what_holds.push(seen.words),
            Ok(_) if check.spec.not => return Grade::pass(check),
            Ok(seen) => return Grade::fail(check, &seen.words),
            Err(error) => return Grade::error(check, &format!("{error:#}")),
        }
    }
    if check.spec.not {
        Grade::fail(
            check,
            &format!("{}, and must not", what_holds.join(" and ")),
        )
    } else {
        Grade::pass(check)
    }
}

/// Whether a test holds, and what was seen. With `not = true` it is the reason for a failure
/// either way, so both have words.
struct Observation {
    holds: bool,
    words: String,
}

impl Observation {
    /// "it contains `what`", or "it does not contain `what`".
    fn that_it(verb: &str, what: &str, holds: bool) -> Self {
        let what = one_line(what, 300);
        let ending = if verb.ends_with("ch") { "es" } else { "s" };
        let words = if holds {
            format!("it {verb}{ending} {what}")
        } else {
            format!("it does not {verb} {what}")
        };
        Self { holds, words }
    }

    fn of_count(count: usize, range: &RangeInclusive<usize>, unit: &str) -> Self {
        let mut words = format!("it has {count} {unit}");
        if count < *range.start() {
            words += &format!("; at least {} are wanted", range.start());
        } else if count > *range.end() {
            words += &format!("; at most {} are wanted", range.end());
        }
        Self {
            holds: range.contains(&count),
            words,
        }
    }

    fn not_json(error: serde_json::Error) -> Self {
        Self {
            holds: false,
            words: format!("it is not bare JSON: {error}"),
        }
    }
}

/// One check, looking at one reply.
struct Examiner<'a> {
    check: &'a Check,
    case: &'a Case,
    reply: &'a Reply,
    /// The answer, or the file that the check names.
    text: String,
}

impl Examiner<'_> {
    fn examine(&self, test: &Test) -> Result<Observation> {
        let Self { check, case, .. } = *self;
        let text = &self.text;
        Ok(match test {
            Test::Contains(part) => {
                let part = check.fill(part, case);
                let holds = self.comparable(text).contains(&self.comparable(&part));
                Observation::that_it("contain", &format!("\"{part}\""), holds)
            }
            Test::Equals(whole) => {
                let whole = check.fill(whole, case);
                let holds = self.comparable(text) == self.comparable(whole.trim());
                Observation::that_it("equal", &format!("\"{whole}\""), holds)
            }
            Test::Matches(pattern) => {
                let shown = format!("/{}/", check.fill(&pattern.source, case));
                Observation::that_it("match", &shown, pattern.is_match(text, case)?)
            }
            Test::Json => match serde_json::from_str::<Value>(text) {
                Ok(_) => Observation {
                    holds: true,
                    words: "it is JSON".into(),
                },
                Err(error) => Observation::not_json(error),
            },
            Test::Schema(schema, compiled) => match serde_json::from_str(text) {
                Ok(value) => match compiled {
                    Some(validator) => fit(&value, validator),
                    None => fit(&value, &check.schema_for(schema, case)?),
                },
                Err(error) => Observation::not_json(error),
            },
            Test::Words(range) => {
                Observation::of_count(text.split_whitespace().count(), range, "words")
            }
            Test::Chars(range) => {
                Observation::of_count(composed(text).chars().count(), range, "characters")
            }
            Test::FileExists(glob) => self.file_exists(glob)?,
            Test::ToolUsed { name, input, uses } => {
                let name = check.fill(name, case);
                let mut count = 0;
                for sent in self.inputs_of_calls(&name) {
                    let matches = match input {
                        Some(pattern) => pattern.is_match(&sent, case)?,
                        None => true,
                    };
                    count += usize::from(matches);
                }
                Observation::of_count(count, uses, &format!("matching calls of {name}"))
            }
            Test::ToolOrder(names) => self.tool_order(names),
        })
    }

    fn comparable(&self, text: &str) -> String {
        let text = composed(text).replace("\r\n", "\n");
        if self.check.spec.ignore_case {
            text.to_lowercase()
        } else {
            text
        }
    }

    fn file_exists(&self, glob: &str) -> Result<Observation> {
        let glob = if self.check.spec.literal {
            glob.to_owned()
        } else {
            variables::replace(glob, |name| {
                globset::escape(self.case.variable(name).unwrap_or_default())
            })
        };
        let matcher = GlobBuilder::new(glob.trim_start_matches("./"))
            .literal_separator(true)
            .case_insensitive(self.check.spec.ignore_case)
            .build()?
            .compile_matcher();
        let holds = self
            .reply
            .transcript
            .written()
            .any(|name| matcher.is_match(name));
        Ok(Observation::that_it("write", &format!("`{glob}`"), holds))
    }

    /// A call that was denied counts: the model did choose to make it.
    fn inputs_of_calls(&self, tool: &str) -> Vec<String> {
        let tool = self.comparable(tool);
        self.reply
            .tool_calls()
            .filter(|call| self.comparable(&call.name) == tool)
            .map(|call| call.input.to_string())
            .collect()
    }

    fn tool_order(&self, names: &[String]) -> Observation {
        let first_uses: Option<Vec<usize>> = names
            .iter()
            .map(|name| self.reply.tool_calls().position(|call| call.name == *name))
            .collect();
        let holds = first_uses.is_some_and(|places| places.is_sorted());
        Observation::that_it("use", &names.join(" before "), holds)
    }
}

fn fit(value: &Value, validator: &jsonschema::Validator) -> Observation {
    match validator.validate(value) {
        Ok(()) => Observation::that_it("fit", "the schema", true),
        Err(error) => {
            let misfit = format!("the schema: {error} at `{}`", error.instance_path());
            Observation::that_it("fit", &misfit, false)
        }
    }
}
