//! Turns the cases of `claude plugin eval` into ours.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::case::Case;
use super::check_spec::CheckSpec;
use super::contents::Suite;
use super::loose::first_field;
use super::plugin::{Owner, Plugin};
use super::plugin_case::{self, PluginCase};
use crate::formats::json::plain;
use crate::workspace::Disk;

const UNSUPPORTED_SETTINGS: [&str; 6] = [
    "scaffold_script",
    "history_file",
    "add_dirs",
    "append_system_prompt",
    "env",
    "allowed_tools",
];

pub fn read(evals: &Path, suite: &mut Suite) -> Result<()> {
    let real = evals.canonicalize()?;
    let disk = Disk::around(&real);
    let plugin = match &suite.share_of {
        Some(skill_dir) => Plugin::around(&disk, skill_dir)?,
        None => None,
    };
    let plugin = plugin.as_ref().filter(|plugin| plugin.evals == real);
    for name in plugin_case::folders_in(&disk, &real)? {
        let case = PluginCase::read(&disk, &real, &name)?;
        let origin = evals.join(&name).display().to_string();
        match plugin.map_or(Owner::ThisSkill, |plugin| plugin.owner_of(&case)) {
            Owner::ThisSkill => add_case(&case, origin, suite)?,
            Owner::OtherSkill => {}
            Owner::Unknown => suite.left_out.push(format!(
                "{origin}: the case names none of the plugin's skills; tag it with a skill's name"
            )),
        }
    }
    Ok(())
}

fn add_case(stated: &PluginCase, origin: String, suite: &mut Suite) -> Result<()> {
    let fields = [
        ("id".into(), stated.name.as_str().into()),
        ("input".into(), stated.prompt.as_str().into()),
    ];
    let mut case = Case::from_fields(fields, origin)?;
    for setting in UNSUPPORTED_SETTINGS {
        if !stated.setting(setting).is_null() {
            let what = format!("{}: `{setting}` is not applied", case.origin);
            suite.left_out.push(what);
        }
    }
    for grader in &stated.graders {
        add_grader(grader, &mut case, suite)?;
    }
    suite.add_imported(case);
    Ok(())
}

fn add_grader(grader: &Value, case: &mut Case, suite: &mut Suite) -> Result<()> {
    let name = plain(&grader["name"]);
    match check_for(grader) {
        Ok(spec) => case.add_check(spec)?,
        Err(reason) => {
            let what = format!("{}: the grader `{name}`: {reason}", case.origin);
            // That the skill was loaded holds here by construction, so no assertion is lost.
            if plugin_case::expects_a_skill(grader) {
                suite.left_out.push(what);
            } else {
                suite.lose_assertion(what);
            }
        }
    }
    if grader["weight"].as_f64().unwrap_or(1.0) != 1.0 {
        suite.left_out.push(format!(
            "{}: the weight of `{name}`; every check counts once",
            case.origin
        ));
    }
    Ok(())
}

/// The error says why the grader has no counterpart.
fn check_for(grader: &Value) -> Result<CheckSpec> {
    let mut spec = CheckSpec {
        name: plain(&grader["name"]),
        file: target_file(grader)?,
        literal: true,
        ..CheckSpec::default()
    };
    match grader["type"].as_str().unwrap_or_default() {
        "regex" => {
            spec.regex = Some(regex_with_flags(grader)?);
            spec.not = match grader["match"].as_str() {
                None | Some("contains") => false,
                Some("not_contains") => true,
                Some(other) => bail!("`match: {other}` has no counterpart"),
            };
        }
        "tool_used" if grader["tool"] == "Skill" => {
            bail!("here the skill is always loaded; `skillrace triggers` tests whether it fires")
        }
        "tool_used" => {
            spec.tool_used = text_field(grader, "tool");
            spec.tool_input = text_field(grader, "input_match");
            spec.min_uses = grader["min"].as_u64().map(|count| count as usize);
            spec.max_uses = grader["max"].as_u64().map(|count| count as usize);
        }
        "tool_order" => {
            let order = [text_field(grader, "before"), text_field(grader, "after")];
            let order: Option<Vec<String>> = order.into_iter().collect();
            spec.tool_order = Some(order.context("an order can name tools, but not their inputs")?);
        }
        "file_exists" => {
            spec.file_exists = text_field(grader, "path");
            spec.not = grader["exists"] == false;
        }
        "llm" => {
            let criteria = field_or_body(grader, "criteria")?;
            spec.judge = Some(format!("Does the answer meet these criteria? {criteria}"));
        }
        other => bail!("the type `{other}` has no counterpart"),
    }
    Ok(spec)
}

/// The written file that the grader looks at. `None` stands for the last message.
fn target_file(grader: &Value) -> Result<Option<String>> {
    let target = first_field(grader, &["target", "focus"]);
    let file = text_field(target, "path");
    ensure!(
        file.is_some() || target.is_null() || target == "last_message",
        "only the last message or a file can be checked, not {target}"
    );
    Ok(file)
}

fn regex_with_flags(grader: &Value) -> Result<String> {
    let pattern = field_or_body(grader, "pattern")?;
    let mut flags = text_field(grader, "flags").unwrap_or_default();
    // JavaScript's other flags, such as `g`, do not change whether there is a match.
    flags.retain(|flag| "ims".contains(flag));
    if flags.is_empty() {
        Ok(pattern)
    } else {
        Ok(format!("(?{flags}){pattern}"))
    }
}

fn text_field(object: &Value, name: &str) -> Option<String> {
    object[name].as_str().map(str::to_owned)
}

fn field_or_body(grader: &Value, name: &str) -> Result<String> {
    let text = text_field(grader, name).or_else(|| text_field(grader, "body"));
    text.filter(|text| !text.is_empty())
        .with_context(|| format!("it has no `{name}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_regex_keeps_the_flags_that_matter_and_its_target() {
        let grader = json!({
            "type": "regex", "body": "hi", "flags": "gi",
            "match": "not_contains", "target": {"path": "a.txt"},
        });
        assert_eq!(
            check_for(&grader).unwrap().describe(),
            r#"regex = "(?i)hi", file = "a.txt", not = true"#
        );
    }

    #[test]
    fn an_order_of_inputs_has_no_counterpart() {
        let grader = json!({"type": "tool_order", "before": "Read", "after": {"tool": "Bash"}});
        let error = check_for(&grader).unwrap_err().to_string();
        assert_eq!(error, "an order can name tools, but not their inputs");
    }
}
