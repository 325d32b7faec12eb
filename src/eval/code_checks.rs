//! The checks that need neither a model nor a program.

use anyhow::Result;
use globset::GlobBuilder;
use serde_json::Value;

use super::Grade;
use crate::model::{File, Reply};
use crate::suite::{Case, Check, Method, Test, variables};
use crate::text::one_line;
use crate::words::composed;

/// A failure, if the answer or its file is missing, or is cut off and the missing part could have changed the result.
pub fn incompleteness(check: &Check, case: &Case, reply: &Reply) -> Option<Grade> {
    let (needs_reply, holds_whatever_follows) = match &check.method {
        Method::Code(tests) => (
            check.spec.file.is_none() && !check.needs_agent(),
            !check.spec.not && tests.iter().all(|test| asks_only_for_presence(test, case)),
        ),
        Method::Command(_) | Method::Judge(_) => {
            (reply.files.is_empty() && reply.tools.is_empty(), false)
        }
    };
    let did_nothing = reply.files.is_empty() && reply.tools.is_empty();
    if let Some(name) = check
        .spec
        .file
        .as_ref()
        .filter(|_| !check.runs_programs())
        .map(|name| check.fill(name, case))
        .filter(|name| written(reply, name).is_none())
    {
        return Some(Grade {
            check: check.name.clone(),
            passed: Some(false),
            reason: format!("it did not write `{name}`"),
        });
    }
    let reason = match (
        reply.is_cut_off,
        reply.text.is_empty() && (needs_reply || did_nothing),
    ) {
        _ if check.spec.allow_incomplete => return None,
        (true, is_empty) if is_empty || !holds_whatever_follows => {
            "the answer was cut off at the output limit"
        }
        (_, true) => "the answer is empty",
        _ => return None,
    };
    Some(Grade {
        check: check.name.clone(),
        passed: Some(false),
        reason: reason.into(),
    })
}

fn written<'a>(reply: &'a Reply, name: &str) -> Option<&'a File> {
    reply
        .files
        .iter()
        .find(|file| file.name == name.trim_start_matches("./"))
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
    let graded = |passed, reason| Grade {
        check: check.name.clone(),
        passed,
        reason,
    };
    let file = check
        .spec
        .file
        .as_ref()
        .and_then(|name| written(reply, &check.fill(name, case)));
    let subject = file.map_or_else(
        || reply.text.clone(),
        |file| String::from_utf8_lossy(&file.bytes).trim().to_owned(),
    );
    let mut findings = Vec::new();
    for test in tests {
        match examine(check, test, case, reply, &subject) {
            Ok((true, finding)) => findings.push(finding),
            Ok((false, finding)) => {
                return graded(
                    Some(check.spec.not),
                    if check.spec.not {
                        String::new()
                    } else {
                        finding
                    },
                );
            }
            Err(error) => return graded(None, format!("{error:#}")),
        }
    }
    graded(
        Some(!check.spec.not),
        if check.spec.not {
            format!("{}, and must not", findings.join(" and "))
        } else {
            String::new()
        },
    )
}

/// Whether the test holds, and what was found.
fn examine(
    check: &Check,
    test: &Test,
    case: &Case,
    reply: &Reply,
    subject: &str,
) -> Result<(bool, String)> {
    let cased = |text: &str| {
        let text = composed(text).replace("\r\n", "\n");
        if check.spec.ignore_case {
            text.to_lowercase()
        } else {
            text
        }
    };
    let it = |holds: bool, verb: &str, does: &str, what: &str| {
        (
            holds,
            format!(
                "it {} {}",
                if holds {
                    does.into()
                } else {
                    format!("does not {verb}")
                },
                one_line(what, 300)
            ),
        )
    };
    let counted = |count: usize, range: &std::ops::RangeInclusive<usize>, unit: &str| {
        let wanted = if count < *range.start() {
            format!("at least {}", range.start())
        } else {
            format!("at most {}", range.end())
        };
        (
            range.contains(&count),
            format!(
                "it has {count} {unit}{}",
                if range.contains(&count) {
                    String::new()
                } else {
                    format!("; {wanted} are wanted")
                }
            ),
        )
    };
    let first_use = |name: &str| reply.tools.iter().position(|tool| tool.name == name);
    Ok(match test {
        Test::Contains(part) => {
            let part = check.fill(part, case);
            it(
                cased(subject).contains(&cased(&part)),
                "contain",
                "contains",
                &format!("\"{part}\""),
            )
        }
        Test::Equals(whole) => {
            let whole = check.fill(whole, case);
            it(
                cased(subject) == cased(whole.trim()),
                "equal",
                "equals",
                &format!("\"{whole}\""),
            )
        }
        Test::Matches(pattern) => it(
            pattern.is_match(subject, case)?,
            "match",
            "matches",
            &format!("/{}/", check.fill(&pattern.source, case)),
        ),
        Test::Json => serde_json::from_str::<Value>(subject)
            .map_or_else(not_json, |_| (true, "it is JSON".into())),
        Test::Schema(schema, compiled) => match serde_json::from_str::<Value>(subject) {
            Err(error) => not_json(error),
            Ok(value) => {
                let misfit = |validator: &jsonschema::Validator| {
                    validator
                        .validate(&value)
                        .err()
                        .map(|error| format!("the schema: {error} at `{}`", error.instance_path()))
                };
                let misfit = compiled.as_deref().map_or_else(
                    || check.schema_for(schema, case).map(|filled| misfit(&filled)),
                    |fixed| Ok(misfit(fixed)),
                )?;
                it(
                    misfit.is_none(),
                    "fit",
                    "fits",
                    misfit.as_deref().unwrap_or("the schema"),
                )
            }
        },
        Test::Words(range) => counted(subject.split_whitespace().count(), range, "words"),
        Test::Chars(range) => counted(composed(subject).chars().count(), range, "characters"),
        Test::FileExists(glob) => {
            let glob = if check.spec.literal {
                glob.clone()
            } else {
                variables::replace(glob, |name| {
                    globset::escape(case.variable(name).unwrap_or_default())
                })
            };
            let matcher = GlobBuilder::new(glob.trim_start_matches("./"))
                .literal_separator(true)
                .case_insensitive(check.spec.ignore_case)
                .build()?
                .compile_matcher();
            it(
                reply.files.iter().any(|file| matcher.is_match(&file.name)),
                "write",
                "writes",
                &format!("`{glob}`"),
            )
        }
        Test::ToolUsed { name, input, uses } => {
            let name = check.fill(name, case);
            let calls = reply
                .tools
                .iter()
                .filter(|tool| cased(&tool.name) == cased(&name));
            let matching: Vec<bool> = calls
                .map(|tool| {
                    input.as_ref().map_or(Ok(true), |input| {
                        input.is_match(&tool.input.to_string(), case)
                    })
                })
                .collect::<Result<_>>()?;
            counted(
                matching.into_iter().filter(|matches| *matches).count(),
                uses,
                &format!("matching calls of {name}"),
            )
        }
        Test::ToolOrder(names) => {
            let places: Option<Vec<usize>> = names.iter().map(|name| first_use(name)).collect();
            it(
                places.is_some_and(|places| places.is_sorted()),
                "use",
                "uses",
                &names.join(" before "),
            )
        }
    })
}

fn not_json(error: serde_json::Error) -> (bool, String) {
    (false, format!("it is not bare JSON: {error}"))
}
