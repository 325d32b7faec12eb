//! How a description is measured: the model is offered the skill among its siblings, and the one
//! check is whether it chose rightly.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::rollout::Grade;
use super::version::Version;
use crate::formats::json::as_text;
use crate::model::{Answer, Installed, JsonReply, Reply, Request, Task, strict_schema};
use crate::skill::{Document, Skill, find};
use crate::suite::{Case, Check, CheckSpec, Suite, triggers};
use crate::text;
use crate::words::similar;

const MAX_SIBLINGS: usize = 100;
/// Where Claude Code cuts an entry of its listing.
const MAX_LISTED_CHARS: usize = 1536;
const CHECK: &str = "right decision";
const SHOULD_TRIGGER: &str = "should_trigger";

pub struct Menu {
    name: String,
    pub siblings: Vec<Installed>,
    /// Whether the model finds and loads skills by itself. Any other is asked to name one.
    is_for_agent: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    #[serde(deserialize_with = "as_text")]
    skill: String,
}

/// The skill's trigger queries, a case each.
pub fn queries_as_suite(skill: &Skill) -> Result<Suite> {
    let path = match &skill.suite {
        Some(path) => path.clone(),
        None => triggers::locate(skill)?,
    };
    let spec = CheckSpec {
        name: CHECK.into(),
        equals: Some(format!("{{{{{SHOULD_TRIGGER}}}}}")),
        ..CheckSpec::default()
    };
    let check = Check::new(spec, path.display().to_string())?;
    let mut suite = Suite::of_checks(&path, vec![check]);
    for (place, query) in triggers::read(&path)?.into_iter().enumerate() {
        suite.cases.push(Case {
            id: (place + 1).to_string(),
            input: query.query,
            variables: [(SHOULD_TRIGGER.into(), query.should_trigger.to_string())].into(),
            ..Case::default()
        });
    }
    Ok(suite)
}

pub fn should_trigger(query: &Case) -> bool {
    query.variables[SHOULD_TRIGGER].parse() == Ok(true)
}

impl Menu {
    pub fn around(skill: &Skill, is_for_agent: bool) -> Result<Self> {
        ensure!(
            !skill.document().description().is_empty(),
            "{}:1: the frontmatter has no `description`, so nothing can trigger it",
            skill.file.display()
        );
        // In a large library, the siblings that could be mistaken for it are the ones that matter.
        let words = |skill: &Skill| similar::shingles(&skill.document().description(), 1);
        let own_words = words(skill);
        let mut siblings = siblings_of(skill);
        siblings.sort_by(|a, b| a.name.cmp(&b.name));
        siblings.sort_by_cached_key(|it| {
            Reverse((1e6 * similar::overlap(&own_words, &words(it))) as u64)
        });
        siblings.truncate(MAX_SIBLINGS);
        let siblings = siblings
            .iter()
            .map(|it| Installed::text_only(&it.name, &it.text));
        Ok(Self {
            name: skill.name.clone(),
            siblings: siblings.collect(),
            is_for_agent,
        })
    }

    pub(super) fn request(&self, version: &Version, query: &Case, seed: u32) -> Request {
        let mut skills = self.siblings.clone();
        skills.extend(
            version
                .snapshot()
                .map(|own| Installed::text_only(&self.name, &own.text)),
        );
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        Request {
            system: listing(&skills).into(),
            prompt: query.input.clone(),
            schema: Some(strict_schema::<Choice>()),
            seed,
            task: self.is_for_agent.then(|| Task {
                skills,
                is_forced: false,
                has_untrusted_scripts: false,
                is_proposal: false,
                input: query.input.clone(),
                files: Vec::new(),
            }),
            ..Request::default()
        }
    }

    pub(super) fn grade(&self, query: &Case, reply: &Reply) -> Grade {
        let has_fired = self.loaded(reply).map(|names| self.is_among(&names));
        let passed = has_fired
            .as_ref()
            .ok()
            .map(|&it| it == should_trigger(query));
        let reason = match has_fired {
            Err(cause) => cause,
            Ok(_) if passed == Some(true) => String::new(),
            Ok(true) => "Should not load it, but did".into(),
            Ok(false) => "Should load it, but did not".into(),
        };
        Grade {
            check: CHECK.into(),
            passed,
            reason,
        }
    }

    pub fn is_among(&self, names: &[String]) -> bool {
        names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&self.name))
    }

    /// The skills that a reply loaded, or why that is not known.
    pub fn loaded(&self, reply: &Reply) -> Answer<Vec<String>> {
        if self.is_for_agent {
            self.used_by_agent(reply)
        } else {
            named_by_model(reply)
        }
    }

    /// An agent may load a skill at any point, with its own tool or by reading the file.
    fn used_by_agent(&self, reply: &Reply) -> Answer<Vec<String>> {
        let mut used = Vec::new();
        for name in self.siblings.iter().map(|it| &it.name).chain([&self.name]) {
            let file = format!("/{name}/SKILL.md");
            let mut inputs = reply.tool_calls().map(|call| &call.input);
            if inputs.any(|input| input["skill"] == **name || input.to_string().contains(&file)) {
                used.push(name.clone());
            }
        }
        if used.is_empty() && (reply.is_cut_off || reply.text.is_empty()) {
            return Err("the agent stopped before it had finished".into());
        }
        Ok(used)
    }
}

/// The other skills in the same folder that a model may choose.
fn siblings_of(skill: &Skill) -> Vec<Skill> {
    let Ok(folders) = std::fs::read_dir(skill.named_dir.join("..")) else {
        return Vec::new();
    };
    let files = folders
        .flatten()
        .filter_map(|folder| find::skill_file(&folder.path()));
    let mut siblings: Vec<Skill> = files.filter_map(|file| Skill::read(&file).ok()).collect();
    siblings.retain(|sibling| {
        let fields = sibling.document().fields();
        let is_hidden = fields.get("disable-model-invocation") == Some(&Value::Bool(true));
        sibling.name != skill.name && !is_hidden
    });
    siblings
}

fn listing(skills: &[Installed]) -> String {
    let mut listing = "You are an assistant who can load these skills:\n".to_owned();
    for skill in skills {
        let description = Document::split(&skill.text).description();
        let description = text::one_line(&description, MAX_LISTED_CHARS);
        listing += &format!("- {}: {description}\n", skill.name);
    }
    listing
        + "\nLoad a skill only if it applies to the user's message. Do not answer the message. \
           Reply with one JSON object: {\"skill\": \"its name, or an empty string for none\"}"
}

fn named_by_model(reply: &Reply) -> Answer<Vec<String>> {
    let Some(choice) = JsonReply::<Choice>::new(reply.clone()).objects().pop() else {
        return Err(format!(
            "the reply names no choice: {}",
            text::one_line(&reply.text, 200)
        ));
    };
    match choice.skill.trim() {
        "" => Ok(Vec::new()),
        name => Ok(vec![name.to_owned()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_without_a_choice_is_an_error_and_no_correct_silence() {
        let menu = Menu {
            name: "demo".into(),
            siblings: Vec::new(),
            is_for_agent: false,
        };
        let query = Case {
            variables: [(SHOULD_TRIGGER.into(), "false".into())].into(),
            ..Case::default()
        };
        let passed = |text: &str| {
            let reply = Reply {
                text: text.into(),
                ..Reply::default()
            };
            menu.grade(&query, &reply).passed
        };
        assert_eq!(passed(r#"{"skill": ""}"#), Some(true));
        assert_eq!(passed(r#"{"skill": "Demo"}"#), Some(false));
        assert_eq!(passed(r#"{"answer": "none"}"#), None);
    }
}
