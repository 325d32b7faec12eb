//! Whether a skill's description makes it load when it should, among its siblings.

pub mod suggest;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::NoResult;
use crate::eval::{Lab, Progress};
use crate::formats;
use crate::formats::json::plain;
use crate::hash;
use crate::model::budget::Account;
use crate::model::{Halt, Installed, Model, Reply, Request, Role, Task};
use crate::settings::Settings;
use crate::skill::{Document, Skill, find};
use crate::stats::{self, Estimate, Grid, Tally};
use crate::suite::triggers::{self, Query};
use crate::text;
use crate::words;
use suggest::Suggestion;

const MAX_SIBLINGS: usize = 100;

pub struct TriggerTest {
    pub skill: Skill,
    pub queries: Vec<Query>,
    pub settings: Settings,
    siblings: Vec<Installed>,
    model: Rc<Model>,
    seed: u64,
}

/// The skills that one query loaded, or why that is not known.
pub type Loaded = Result<Vec<String>, String>;

#[derive(Serialize)]
pub struct Triggered {
    pub name: String,
    pub siblings: usize,
    pub precision: Option<Estimate>,
    pub recall: Option<Estimate>,
    pub errors: usize,
    pub queries: Vec<QueryResult>,
    pub suggestion: Option<Suggestion>,
}

#[derive(Serialize)]
pub struct QueryResult {
    pub query: String,
    pub should_trigger: bool,
    pub triggers: usize,
    pub runs: usize,
    /// How often each sibling was loaded in its place.
    pub stolen_by: BTreeMap<String, usize>,
}

impl TriggerTest {
    pub fn new(lab: &Lab, skill: Skill, file: Option<&Path>) -> Result<Self> {
        let queries = triggers::read(
            &file.map_or_else(|| triggers::locate(&skill), |file| Ok(file.to_owned()))?,
        )?;
        ensure!(
            !skill.document().description().is_empty(),
            "{}:1: the frontmatter has no `description`, so nothing can trigger it",
            skill.file.display()
        );
        let folders = std::fs::read_dir(skill.named_dir.join(".."))
            .into_iter()
            .flatten()
            .flatten();
        let mut siblings: Vec<Skill> = folders
            .filter_map(|folder| Skill::read(&find::skill_file(&folder.path())?).ok())
            .collect();
        siblings.retain(|sibling| {
            sibling.name != skill.name
                && sibling.document().fields().get("disable-model-invocation")
                    != Some(&Value::Bool(true))
        });
        // In a large library, the siblings that could be mistaken for it are the ones that matter.
        let words = |skill: &Skill| words::similar::shingles(&skill.document().description(), 1);
        let own = words(&skill);
        siblings.sort_by_cached_key(|sibling| {
            (
                -(1e6 * words::similar::overlap(&own, &words(sibling))) as i64,
                sibling.name.clone(),
            )
        });
        let siblings = siblings
            .into_iter()
            .take(MAX_SIBLINGS)
            .map(|sibling| Installed::text_only(&sibling.name, &sibling.text))
            .collect();
        let settings = lab.settings(&skill)?;
        Ok(Self {
            model: lab.model(settings.model_name()?, Role::Model, &settings)?,
            skill,
            queries,
            settings,
            siblings,
            seed: lab.seed,
        })
    }

    /// Runs these queries with `text` as the skill's file, and returns the results in the same order.
    pub async fn probe(
        &self,
        lab: &Lab,
        account: &Account,
        text: &str,
        queries: &[usize],
    ) -> Result<Vec<Loaded>, Halt> {
        let mut skills = self.siblings.clone();
        skills.push(Installed::text_only(&self.skill.name, text));
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        let listing: String = skills
            .iter()
            .map(|skill| {
                format!(
                    "- {}: {}\n",
                    skill.name,
                    text::one_line(&Document::split(&skill.text).description(), 1536)
                )
            })
            .collect();
        let system: Rc<str> = format!(
            "You are an assistant who can load these skills:\n{listing}\nLoad a skill only if it applies to the user's message. Do not \
             answer the message. Reply with one JSON object: {{\"skill\": \"its name, or an empty string for none\"}}"
        ).into();
        let (calls, skills, system) = (account.calls(), &skills, &system);
        let ask = async |(turn, &query): (usize, &usize)| {
            let (input, seed) = (
                &self.queries[query].query,
                hash::number([format!("{} {calls} {turn}", self.seed)]) as u32,
            );
            let task = self.model.lists_skills().then(|| Task {
                skills: skills.clone(),
                is_forced: false,
                has_untrusted_scripts: false,
                input: input.clone(),
                files: Vec::new(),
            });
            let schema = Some(formats::json::object_schema(
                json!({"skill": {"type": "string"}}),
            ));
            let answer = self
                .model
                .ask(
                    account,
                    None,
                    &Request {
                        system: system.clone(),
                        prompt: input.clone(),
                        schema,
                        seed,
                        task,
                        ..Request::default()
                    },
                )
                .await?;
            lab.watcher.progress(Progress {
                skill: &self.skill.name,
                activity: "triggers",
                done: turn + 1,
                total: queries.len(),
                score: None,
                usd: lab.budget.spent_usd(),
            });
            Ok(answer.and_then(|reply| {
                if self.model.lists_skills() {
                    used_by_agent(&reply, skills)
                } else {
                    named_by_model(&reply)
                }
            }))
        };
        let results: Vec<_> = stream::iter(queries.iter().enumerate().map(ask))
            .buffered(2 * self.model.concurrency())
            .collect()
            .await;
        results.into_iter().collect()
    }

    pub fn repeats_differ(&self) -> bool {
        !self.model.is_deterministic()
    }

    pub fn fired(&self, loaded: &Loaded) -> Option<bool> {
        loaded.as_ref().ok().map(|names| {
            names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&self.skill.name))
        })
    }

    /// Each query's every run, as (query, result).
    pub async fn measure(
        &self,
        lab: &Lab,
        account: &Account,
        text: &str,
        queries: &[usize],
        repeats: usize,
    ) -> Result<Vec<(usize, Loaded)>> {
        // The first pass shows whether a temperature of 0 is applied.
        let mut turns = queries.to_vec();
        let mut results = self.probe(lab, account, text, &turns).await?;
        if self.repeats_differ() {
            let more = queries.repeat(repeats - 1);
            results.extend(self.probe(lab, account, text, &more).await?);
            turns.extend(more);
        }
        if !results
            .iter()
            .map(|loaded| self.fired(loaded))
            .collect::<Tally>()
            .is_trustworthy()
        {
            let first = results
                .into_iter()
                .find_map(Result::err)
                .unwrap_or_default();
            return Err(NoResult(format!(
                "too many queries gave an error for a result. The first: {first}"
            ))
            .into());
        }
        Ok(turns.into_iter().zip(results).collect())
    }

    pub fn summarize(&self, runs: &[(usize, Loaded)]) -> Triggered {
        let blank = |query: &Query| QueryResult {
            query: query.query.clone(),
            should_trigger: query.should_trigger,
            triggers: 0,
            runs: 0,
            stolen_by: BTreeMap::new(),
        };
        let mut queries: Vec<QueryResult> = self.queries.iter().map(blank).collect();
        for (query, loaded) in runs {
            let (result, fired) = (&mut queries[*query], self.fired(loaded));
            result.runs += usize::from(fired.is_some());
            result.triggers += usize::from(fired == Some(true));
            let thieves = loaded.iter().flatten().filter(|name| {
                result.should_trigger
                    && fired == Some(false)
                    && self.siblings.iter().any(|sibling| sibling.name == **name)
            });
            thieves.for_each(|name| *result.stolen_by.entry(name.clone()).or_default() += 1);
        }
        let share = |of: fn(&QueryResult) -> (usize, usize)| {
            let grid: Grid = queries
                .iter()
                .map(of)
                .map(|(passed, total)| {
                    vec![Tally {
                        passed,
                        total,
                        errors: 0,
                    }]
                })
                .collect();
            stats::score(&grid)
        };
        Triggered {
            name: self.skill.name.clone(),
            siblings: self.siblings.len(),
            precision: share(|query| {
                (
                    if query.should_trigger {
                        query.triggers
                    } else {
                        0
                    },
                    query.triggers,
                )
            }),
            recall: share(|query| {
                if query.should_trigger {
                    (query.triggers, query.runs)
                } else {
                    (0, 0)
                }
            }),
            errors: runs.iter().filter(|run| run.1.is_err()).count(),
            queries,
            suggestion: None,
        }
    }
}

/// An agent may load a skill at any point, with its own tool or by reading the file.
fn used_by_agent(reply: &Reply, skills: &[Installed]) -> Loaded {
    let is_used = |name: &&str| {
        reply.tool_calls().any(|tool| {
            tool.input["skill"] == *name
                || tool
                    .input
                    .to_string()
                    .contains(&format!("/{name}/SKILL.md"))
        })
    };
    let used: Vec<String> = skills
        .iter()
        .map(|skill| skill.name.as_str())
        .filter(is_used)
        .map(Into::into)
        .collect();
    if used.is_empty() && (reply.is_cut_off || reply.text.is_empty()) {
        Err("the agent stopped before it had finished".into())
    } else {
        Ok(used)
    }
}

fn named_by_model(reply: &Reply) -> Loaded {
    let choice = formats::json::objects(&reply.text)
        .into_iter()
        .rev()
        .find_map(|object| object.get("skill").map(plain));
    let choice = choice.ok_or_else(|| {
        format!(
            "the reply names no choice: {}",
            text::one_line(&reply.text, 200)
        )
    })?;
    Ok(Some(choice.trim().to_owned())
        .filter(|name| !name.is_empty())
        .into_iter()
        .collect())
}
