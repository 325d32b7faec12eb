//! The case folders of `claude plugin eval`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{Case, CheckSpec, Suite};
use crate::file_io;
use crate::formats;
use crate::formats::json::plain;
use crate::skill::Document;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// A folder with either of these is a case.
pub const CASE_FILES: [&str; 2] = ["prompt.md", "case.yaml"];

fn case_folders(evals: &Path) -> Vec<PathBuf> {
    entries(evals)
        .into_iter()
        .filter(|folder| CASE_FILES.iter().any(|name| folder.join(name).is_file()))
        .collect()
}

pub fn read(evals: &Path, suite: &mut Suite) -> Result<()> {
    for folder in case_folders(evals) {
        let (yaml, prompt) = (folder.join("case.yaml"), folder.join("prompt.md"));
        let spec: Value = if yaml.exists() {
            formats::yaml::read(&yaml)?
        } else {
            Value::Null
        };
        let (fields, body) = if prompt.exists() {
            markdown(&prompt)?
        } else {
            Default::default()
        };
        let input = if body.is_empty() {
            spec["execution"]["prompt"].clone()
        } else {
            body.into()
        };
        let id = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        let mut case = Case::from_fields(
            [("id".into(), id), ("input".into(), input)],
            folder.display().to_string(),
        )?;
        for setting in [
            "scaffold_script",
            "history_file",
            "add_dirs",
            "append_system_prompt",
            "env",
            "allowed_tools",
        ] {
            if [&spec["context"], &spec["execution"], &fields]
                .iter()
                .any(|place| !place[setting].is_null())
            {
                suite
                    .left_out
                    .push(format!("{}: `{setting}` is not applied", case.origin));
            }
        }
        let mut graders = spec["graders"].as_array().cloned().unwrap_or_default();
        for file in entries(&folder.join("graders"))
            .iter()
            .filter(|file| file.extension().is_some_and(|extension| extension == "md"))
        {
            let (mut grader, body) = markdown(file)?;
            grader["name"] = file
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into();
            grader["body"] = body.into();
            graders.push(grader);
        }
        for grader in graders {
            let name = plain(&grader["name"]);
            match check(&grader) {
                Ok(spec) => case.add_check(CheckSpec {
                    name: name.clone(),
                    literal: true,
                    ..spec
                })?,
                Err(reason) => {
                    let what = format!("{}: the grader `{name}`: {reason}", case.origin);
                    // That the skill was loaded holds here by construction.
                    if grader["tool"] == "Skill" && grader["max"] != 0 {
                        suite.left_out.push(what);
                    } else {
                        suite.lose_assertion(what);
                    }
                }
            }
            if grader["weight"]
                .as_f64()
                .is_some_and(|weight| weight != 1.0)
            {
                suite.left_out.push(format!(
                    "{}: the weight of `{name}`; every check counts once",
                    case.origin
                ));
            }
        }
        suite.add_imported(case);
    }
    Ok(())
}

fn markdown(file: &Path) -> Result<(Value, String)> {
    let source = file_io::read(file, 4)?;
    let document = Document::split(&source);
    let fields = document
        .strict_fields()
        .map_err(|error| anyhow!("{}: {error}", file.display()))?;
    Ok((fields.into(), document.body.trim().to_owned()))
}

fn check(grader: &Value) -> Result<CheckSpec> {
    let text = |name: &str| grader[name].as_str().map(str::to_owned);
    let or_body = |name: &str| {
        text(name)
            .or(text("body"))
            .filter(|text| !text.is_empty())
            .ok_or(anyhow!("it has no `{name}`"))
    };
    let count = |name: &str| grader[name].as_u64().map(|count| count as usize);
    let target = grader
        .get("target")
        .or(grader.get("focus"))
        .unwrap_or(&Value::Null);
    let file = target["path"].as_str().map(str::to_owned);
    ensure!(
        file.is_some() || target.is_null() || target == "last_message",
        "only the last message or a file can be checked, not {target}"
    );
    let usual = CheckSpec {
        file,
        ..CheckSpec::default()
    };
    Ok(match grader["type"].as_str().unwrap_or_default() {
        "regex" => {
            let flags: String = text("flags")
                .unwrap_or_default()
                .chars()
                .filter(|flag| "ims".contains(*flag))
                .collect();
            let regex = Some(format!(
                "{}{}",
                if flags.is_empty() {
                    flags
                } else {
                    format!("(?{flags})")
                },
                or_body("pattern")?
            ));
            let wanted = text("match").unwrap_or("contains".into());
            ensure!(
                wanted == "contains" || wanted == "not_contains",
                "`match: {wanted}` has no counterpart"
            );
            CheckSpec {
                regex,
                not: wanted == "not_contains",
                ..usual
            }
        }
        "tool_used" if grader["tool"] == "Skill" => {
            bail!("here the skill is always loaded; `skillrace triggers` tests whether it fires")
        }
        "tool_used" => CheckSpec {
            tool_used: text("tool"),
            tool_input: text("input_match"),
            min_uses: count("min"),
            max_uses: count("max"),
            ..usual
        },
        "tool_order" => {
            let order = text("before")
                .zip(text("after"))
                .ok_or(anyhow!("an order can name tools, but not their inputs"))?;
            CheckSpec {
                tool_order: Some(vec![order.0, order.1]),
                ..usual
            }
        }
        "file_exists" => CheckSpec {
            file_exists: text("path"),
            not: grader["exists"] == false,
            ..usual
        },
        "llm" => CheckSpec {
            judge: Some(format!(
                "Does the answer meet these criteria? {}",
                or_body("criteria")?
            )),
            ..usual
        },
        other => bail!("the type `{other}` has no counterpart"),
    })
}
