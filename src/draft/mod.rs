//! `init`: a first suite, or more cases for a thin one. It only ever creates files or adds to their end.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::NoResult;
use crate::eval::{Lab, Progress};
use crate::file_io;
use crate::formats;
use crate::formats::json::object_schema;
use crate::formats::json::plain;
use crate::model::budget::Account;
use crate::model::{Model, Request};
use crate::settings::{self, Overrides};
use crate::skill::Skill;
use crate::store::{Kind, Summary};
use crate::suite::{Case, Check, SUITE_FILE, Side, Suite, split, variables};
use crate::text;
use crate::words;

pub const TEMPLATES: [(&str, &str); 3] = [
    ("text", include_str!("../../evals/templates/text.toml")),
    ("code", include_str!("../../evals/templates/code.toml")),
    ("visual", include_str!("../../evals/templates/visual.toml")),
];
const CASES_A_CALL: usize = 8;
const FRUITLESS_CALLS: usize = 3;
const MAX_CHECKS: usize = 6;
const MARK: &str =
    "# Model-written. Read it, and correct or delete what is wrong, before you trust a score.\n";

#[derive(Default, Serialize)]
pub struct Drafted {
    pub name: String,
    pub written: Vec<PathBuf>,
    pub checks: usize,
    pub cases: usize,
    pub spent_usd: f64,
}

fn ensure_no_suite(skill: &Skill) -> Result<()> {
    Suite::locate(skill).map_or(Ok(()), |path| {
        anyhow::bail!(
            "{} exists, and init never overwrites. To add cases to it, run `skillrace init {} --add 40`",
            path.display(),
            text::shell_path(&skill.dir)
        )
    })
}

pub fn from_template(skill: &Skill, kind: &str, overrides: &Overrides) -> Result<Drafted> {
    ensure_no_suite(skill)?;
    save(
        skill,
        TEMPLATES
            .iter()
            .find(|template| template.0 == kind)
            .context("no such template")?
            .1,
        overrides,
    )
}

/// Drafts `count` cases, and with them the checks unless `is_adding` to a suite.
pub async fn with_model(
    lab: &Lab,
    skill: &Skill,
    count: usize,
    is_adding: bool,
    overrides: &Overrides,
) -> Result<Drafted> {
    let suite = if is_adding {
        Suite::of(skill)?
    } else {
        ensure_no_suite(skill).map(|()| Suite::default())?
    };
    let settings = lab.settings(skill)?;
    let writer = lab
        .writer(&settings)
        .context("init needs a model, unless it is given --template")?;
    lab.watcher
        .note(&skill.name, &format!("drafting with {}", writer.name));
    let is_agent = settings.model.as_ref().is_some_and(|model| {
        ["claude-code", "codex"]
            .iter()
            .any(|agent| model.starts_with(agent))
    });
    let drafter = Drafter {
        lab,
        account: lab.start_job(Kind::Init, skill)?,
        writer: &writer,
        skill,
        is_agent,
    };
    let (opening, checks) = match suite.path.strip_prefix(skill.dir.join("evals")) {
        _ if !is_adding => drafter.checks().await.and_then(|checks| {
            Ok((
                format!("{MARK}\n{}", toml::to_string(&json!({"check": checks}))?),
                checks,
            ))
        })?,
        _ if suite.path.ends_with(SUITE_FILE) => (
            String::new(),
            suite
                .checks
                .iter()
                .map(|check| check.spec.stated())
                .collect(),
        ),
        inside => {
            let name = inside.map_or(
                format!(
                    "../{}",
                    suite.path.file_name().unwrap_or_default().display()
                ),
                |name| format!("./{}", name.display()),
            );
            (format!("cases = {}\n", Value::from(name)), Vec::new())
        }
    };
    let cases = drafter.cases(suite, &checks, count).await?;
    let addition = format!(
        "{opening}\n{}{}",
        if is_adding { MARK } else { "" },
        toml::to_string(&json!({"case": cases}))?
    );
    lab.store
        .finish_job(drafter.account.job, &Summary::default())?;
    Ok(Drafted {
        spent_usd: lab.budget.spent_usd(),
        ..save(skill, &addition, overrides)?
    })
}

struct Drafter<'a> {
    lab: &'a Lab,
    account: Account,
    writer: &'a Model,
    skill: &'a Skill,
    is_agent: bool,
}

impl Drafter<'_> {
    /// The items of the list called `name` in the reply.
    async fn ask(&self, mut values: Value, name: &str, item: Value) -> Result<Vec<Value>> {
        (values["skill"], values["is_agent"]) =
            (self.skill.text.clone().into(), self.is_agent.into());
        let schema = Some(object_schema(
            json!({name: {"type": "array", "items": object_schema(item)}}),
        ));
        let request = Request {
            prompt: formats::prompt::render(include_str!("draft.md"), values)?,
            schema,
            seed: rand::random(),
            ..Request::default()
        };
        let reply = self
            .writer
            .ask(&self.account, None, &request)
            .await?
            .map_err(NoResult)?;
        // Of a reply that was cut off, the items that are whole still serve.
        let objects = formats::json::objects(&reply.text);
        Ok(objects
            .iter()
            .find_map(|object| object[name].as_array().cloned())
            .unwrap_or(objects))
    }

    async fn checks(&self) -> Result<Vec<Value>> {
        let kinds = ["judge", "contains", "regex", "max_words"];
        let valid = |drafted: &Value| {
            let (name, kind, value) = (
                words::split(drafted["name"].as_str()?).join("-"),
                kinds.into_iter().find(|kind| drafted["kind"] == *kind)?,
                plain(&drafted["value"]),
            );
            let spec = json!({"name": name, kind: if kind == "max_words" { value.parse::<u32>().ok()?.into() } else { Value::from(value.clone()) }});
            Check::new(serde_json::from_value(spec.clone()).ok()?, String::new())
                .ok()
                .filter(|_| variables::named_in(&value).is_empty())
                .map(|_| spec)
        };
        for _ in 0..FRUITLESS_CALLS {
            let item = json!({"name": {"type": "string"}, "kind": {"type": "string", "enum": kinds}, "value": {"type": "string"}});
            let mut names = BTreeSet::new();
            let checks: Vec<Value> = self
                .ask(json!({}), "checks", item)
                .await?
                .iter()
                .filter_map(valid)
                .filter(|spec| names.insert(plain(&spec["name"])))
                .take(MAX_CHECKS)
                .collect();
            if checks.len() >= 3 {
                return Ok(checks);
            }
        }
        Err(self.gave_no("checks"))
    }

    async fn cases(&self, mut suite: Suite, checks: &[Value], count: usize) -> Result<Vec<Value>> {
        let all_checks = json!(checks).to_string();
        let names: BTreeSet<String> = variables::named_in(&all_checks)
            .into_iter()
            .map(str::to_lowercase)
            .filter(|name| name != "input" && name != "id")
            .collect();
        let mut item: Map<String, Value> = ["input".to_owned()]
            .into_iter()
            .chain(names.clone())
            .map(|name| (name, json!({"type": "string"})))
            .collect();
        item.extend(checks.is_empty().then(|| {
            (
                "checks".to_owned(),
                json!({"type": "array", "items": {"type": "string"}}),
            )
        }));
        // The writer is the proposer, which must never see a sealed case.
        let sides = split::sides(&suite.cases, &self.lab.store.sides(&self.skill.key())?);
        let (mut cases, mut fruitless) = (Vec::new(), 0);
        while cases.len() < count && fruitless < FRUITLESS_CALLS {
            let open = suite
                .cases
                .iter()
                .enumerate()
                .rev()
                .filter(|(at, _)| sides.get(*at) != Some(&Side::Test));
            let own_checks: Vec<String> = open
                .clone()
                .map(|(_, case)| &case.checks)
                .find(|checks| !checks.is_empty())
                .into_iter()
                .flatten()
                .map(|check| check.spec.describe())
                .collect();
            let known: Vec<String> = open
                .take(80)
                .map(|(_, case)| text::one_line(&case.input, 160))
                .collect();
            let values = json!({"count": CASES_A_CALL.min(count - cases.len()), "checks": checks, "known": known, "own_checks": own_checks, "variables": names});
            let drafts = match self.ask(values, "cases", item.clone().into()).await {
                Err(error) if !cases.is_empty() => {
                    self.lab
                        .watcher
                        .note(&self.skill.name, &format!("stopping early: {error:#}"));
                    break;
                }
                drafts => drafts?,
            };
            fruitless += 1;
            for case in drafts
                .iter()
                .filter_map(|draft| case_from(draft, &item))
                .take(count - cases.len())
            {
                suite.cases.push(Case {
                    input: plain(&case["input"]),
                    ..Case::default()
                });
                if split::near_duplicates(&suite.cases).last() == Some(&(suite.cases.len() - 1)) {
                    cases.push(case);
                    fruitless = 0;
                }
            }
            self.lab.watcher.progress(Progress {
                skill: &self.skill.name,
                activity: "drafting",
                done: cases.len(),
                total: count,
                score: None,
                usd: self.lab.budget.spent_usd(),
            });
        }
        if cases.is_empty() {
            Err(self.gave_no("new cases"))
        } else {
            Ok(cases)
        }
    }

    fn gave_no(&self, what: &str) -> anyhow::Error {
        NoResult(format!(
            "{} wrote no usable {what}; name a stronger model with --proposer, or start from --template",
            self.writer.name
        ))
        .into()
    }
}

/// `None` unless the draft has all of the `wanted` fields.
fn case_from(draft: &Value, wanted: &Map<String, Value>) -> Option<Value> {
    let mut case = json!({"source": "model-written"});
    for name in wanted.keys().filter(|name| *name != "checks") {
        case[name] = Some(plain(&draft[name]))
            .filter(|value| !value.trim().is_empty())?
            .into();
    }
    if wanted.contains_key("checks") {
        let questions = draft["checks"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .filter(|question| {
                !question.trim().is_empty() && variables::named_in(question).is_empty()
            });
        case["check"] = Some(
            questions
                .map(|question| json!({"judge": question}))
                .collect::<Vec<_>>(),
        )
        .filter(|checks| !checks.is_empty())?
        .into();
    }
    Some(case)
}

/// Adds to the suite only what still leaves it readable, and writes settings if the skill has none.
fn save(skill: &Skill, addition: &str, overrides: &Overrides) -> Result<Drafted> {
    let file = skill.dir.join(SUITE_FILE);
    let whole = if file.exists() {
        String::from_utf8(file_io::read_bytes(&file, 256)?)
            .context("save the suite as UTF-8 first")?
    } else {
        String::new()
    } + addition;
    std::fs::create_dir_all(skill.dir.join("evals"))?;
    let draft = tempfile::Builder::new()
        .suffix(".toml")
        .tempfile_in(skill.dir.join("evals"))?;
    std::fs::write(&draft, &whole)?;
    let suite = Suite::read(draft.path(), &skill.dir)
        .context("the draft is no valid suite, so nothing was written")?;
    if file.exists() {
        file_io::replace_file(&file, whole.as_bytes())?
    } else {
        file_io::write_file(&file, &whole)?
    }
    let mut written = vec![file];
    let flags = [
        ("model", &overrides.model),
        ("proposer", &overrides.proposer),
        ("judge", &overrides.judge),
    ];
    let lines: String = flags
        .iter()
        .filter_map(|(role, name)| Some(format!("{role} = {}\n", Value::from(name.as_deref()?))))
        .collect();
    let has_own = settings::project_file(&[&skill.dir, &skill.named_dir])?.is_some();
    if !has_own && (!lines.is_empty() || settings::Settings::unchecked(&[])?.model.is_none()) {
        let file = skill.dir.join(settings::FILE);
        ensure!(
            file.symlink_metadata().is_err(),
            "{} is in the way",
            file.display()
        );
        file_io::write_file(
            &file,
            if lines.is_empty() {
                "# The model that runs the skill, as provider:model.\n# model = \"openai:gpt-5-mini\"\n"
            } else {
                &lines
            },
        )?;
        settings::trust::grant(&file)?;
        written.push(file);
    }
    Ok(Drafted {
        name: skill.name.clone(),
        written,
        checks: suite.all_checks().count(),
        cases: suite.cases.len(),
        spent_usd: 0.0,
    })
}
