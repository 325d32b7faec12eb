//! A skill, its suite and its models: runs cases in parallel, and grades each output as it arrives.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};

use super::command_checks::Commands;
use super::{Grade, Lab, Rollout, Subject, Version, code_checks, judge};
use crate::hash;
use crate::model::budget::Account;
use crate::model::{File, Halt, Model, Reply, Request, Role, Task};
use crate::settings::Settings;
use crate::skill::Skill;
use crate::skill::snapshot::Blob;
use crate::suite::{Case, Method, Suite};
use crate::text;
use crate::workspace::Disk;
use crate::workspace::past::Past;

const MAX_STORED_INPUT_BYTES: usize = 4000;

pub struct Evaluator {
    pub skill: Skill,
    pub subject: Subject,
    pub suite: Suite,
    /// Of the cases, the checks and their graders.
    pub suite_hash: String,
    pub settings: Settings,
    pub model: Rc<Model>,
    pub judge: Option<Rc<Model>>,
    pub seed: u64,
    /// Set where edits may change scripts. It holds for every version, so that all run alike.
    pub has_untrusted_scripts: bool,
    commands: Commands,
}

/// What the orders of one fan-out are for.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub stage: &'a str,
    pub iteration: usize,
    /// Whether replies are stored, so that the same batch after a crash does not pay for them again.
    pub is_resumable: bool,
}

impl<'a> Batch<'a> {
    pub fn once(stage: &'a str) -> Self {
        Self {
            stage,
            iteration: 0,
            is_resumable: false,
        }
    }
}

pub struct RolloutRequest<'a> {
    pub version: &'a Version,
    pub case: usize,
    pub repeat: usize,
    /// An output to grade, in place of generating one.
    pub given: Option<Reply>,
}

impl Evaluator {
    pub fn of(lab: &Lab, skill: Skill) -> Result<Self> {
        let (suite, settings) = (Suite::of(&skill)?, lab.settings(&skill)?);
        Self::new(lab, skill, suite, settings)
    }

    /// Checks all that can be checked without a call.
    pub fn new(lab: &Lab, skill: Skill, suite: Suite, settings: Settings) -> Result<Self> {
        Self::among_suites(lab, skill, suite, settings, &BTreeSet::new())
    }

    /// As [`Self::new`], for a command whose other suites have their answers in `other_answers`.
    pub fn among_suites(
        lab: &Lab,
        skill: Skill,
        suite: Suite,
        settings: Settings,
        other_answers: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let model = lab.model(settings.model_name()?, Role::Model, &settings)?;
        let judge = suite
            .needs_judge()
            .then(|| lab.model(settings.judge_name()?, Role::Judge, &settings))
            .transpose()?;
        if !model.runs_tasks() {
            for check in suite.all_checks() {
                let cannot =
                    "which a chat model cannot do; set `model` to claude-code:, codex: or command:";
                ensure!(
                    !check.needs_agent(),
                    "{}: check `{}` looks at written files or tool calls, {cannot}",
                    check.origin,
                    check.name
                );
            }
        }
        let subject = Subject::take(&skill, &suite, model.runs_tasks(), other_answers)?;
        for line in subject.describe(&suite) {
            lab.note_once(&skill, &line);
        }
        for what in &suite.left_out {
            lab.note_once(&skill, &format!("left out: {what}"));
        }
        let commands = Commands::new(&suite, &subject.graders, &settings.checks)?;
        let mut suite_hash = suite.fingerprint();
        if let Some(graders) = subject.graders_hash(&suite) {
            suite_hash = hash::hex([suite_hash, graders]);
        }
        Ok(Self {
            suite_hash,
            subject,
            skill,
            suite,
            settings,
            model,
            judge,
            seed: lab.seed,
            has_untrusted_scripts: false,
            commands,
        })
    }

    /// The skill as it was on disk when the command began.
    pub fn working_copy(&self) -> Version {
        Version::of_snapshot("working copy", &self.subject.snapshot)
    }

    /// The same files with `text` as their `SKILL.md`.
    pub fn version(&self, label: &str, text: &str) -> Version {
        Version::with_text(label, &self.subject.snapshot, text)
    }

    /// The skill's folder as it was at a revision. `None` if the history shows that it is new.
    pub fn version_in(&self, past: &Past) -> Result<Option<Version>> {
        let history = past.of(&self.skill.named_dir)?;
        let Some(earlier) = history.earlier(&self.skill)? else {
            return Ok(None);
        };
        let revision = &history.revision;
        let snapshot = self.subject.rival(revision, &earlier, &self.skill)?;
        Ok(Some(Version::of_snapshot(&revision.name, &snapshot)))
    }

    /// Another skill's folder, to be compared with this one.
    pub fn version_on_disk(&self, label: &str, other: &Skill) -> Result<Version> {
        let disk = Disk::around(&other.file);
        let snapshot = self.subject.rival(&disk, other, &self.skill)?;
        Ok(Version::of_snapshot(label, &snapshot))
    }

    /// Whether the model, or a check that runs the skill's own scripts, could tell them apart.
    pub fn can_tell_apart(&self, first: &Version, second: &Version) -> bool {
        if self.model.runs_tasks() {
            return first.folder_hash != second.folder_hash;
        }
        let scripts = |version: &Version| -> Vec<String> {
            let names = self.subject.read_by_checks(&self.suite, version);
            let files = version.snapshot().map(|snapshot| &snapshot.files);
            let blobs = names.iter().filter_map(|name| files?.get(name));
            blobs.map(Blob::fingerprint).collect()
        };
        first.system != second.system || scripts(first) != scripts(second)
    }

    /// Says so if an edit gives the model a file that the skill on disk does not.
    pub fn announce_new_links(&self, lab: &Lab, edited: &Version) {
        if self.model.runs_tasks() || edited.linked.given.is_empty() {
            return;
        }
        for name in edited
            .linked
            .given
            .difference(&self.working_copy().linked.given)
        {
            let line = format!("an edit also sends {} to the model", name.display());
            lab.note_once(&self.skill, &line);
        }
    }

    /// Whether asking the model again can give another answer. A server that refuses a
    /// temperature of 0 says so only in its first reply.
    pub fn repeats_differ(&self) -> bool {
        !self.model.is_deterministic()
    }

    /// The same for versions that this model could not tell apart.
    pub fn hash_of<'v>(&self, version: &'v Version) -> &'v String {
        if self.model.runs_tasks() {
            &version.folder_hash
        } else {
            &version.text_hash
        }
    }

    /// Hands each rollout to `take` as it is graded. After a halt no more are started, but those under way finish.
    pub async fn fan_out<'a>(
        &self,
        account: &Account,
        batch: Batch<'_>,
        orders: impl Iterator<Item = RolloutRequest<'a>>,
        mut take: impl FnMut(Rollout) -> Result<()>,
    ) -> Result<(), Halt> {
        let (is_halted, mut halt) = (Cell::new(false), None);
        // Enough for the model and the judge both to be kept busy.
        let width = self.model.concurrency()
            + self
                .judge
                .as_ref()
                .map_or(1 + self.model.concurrency() / 4, |judge| {
                    judge.concurrency()
                });
        let rollouts = orders
            .take_while(|_| !is_halted.get())
            .map(|order| self.roll_out(account, batch, order));
        let mut rollouts = stream::iter(rollouts).buffer_unordered(width);
        while let Some(result) = rollouts.next().await {
            match result {
                Ok(rollout) => take(rollout)?,
                Err(cause) => {
                    is_halted.set(true);
                    halt = halt
                        .filter(|earlier| !matches!(earlier, Halt::Limit(_)))
                        .or(Some(cause));
                }
            }
        }
        halt.map_or(Ok(()), Err)
    }

    async fn roll_out(
        &self,
        account: &Account,
        batch: Batch<'_>,
        order: RolloutRequest<'_>,
    ) -> Result<Rollout, Halt> {
        let (case, version) = (&self.suite.cases[order.case], order.version);
        let case_hash = case.key();
        // Versions that are compared get the same seeds, which takes some luck out of their difference.
        let place = format!(
            "{} {} {} {}",
            batch.stage, batch.iteration, order.case, order.repeat
        );
        let seed = hash::number([&self.seed.to_string(), &place]) as u32;
        let label = batch
            .is_resumable
            .then(|| format!("{place} {}", self.hash_of(version)));
        let answer = match order.given {
            Some(reply) => Ok(Reply { usd: 0.0, ..reply }),
            None => match self.request(version, case, seed)? {
                Ok(request) => self.model.ask(account, label.as_deref(), &request).await?,
                Err(cause) => Err(cause),
            },
        };
        let (grades, grading_usd) = match &answer {
            Ok(reply) => {
                self.grade(account, label.as_deref(), version, case, reply, seed)
                    .await?
            }
            Err(cause) => (
                self.suite
                    .checks_of(case)
                    .map(|check| Grade {
                        check: check.name.clone(),
                        passed: None,
                        reason: cause.clone(),
                    })
                    .collect(),
                0.0,
            ),
        };
        Ok(Rollout {
            stage: batch.stage.into(),
            iteration: batch.iteration,
            version: version.label.clone(),
            skill_hash: self.hash_of(version).clone(),
            suite_hash: self.suite_hash.clone(),
            case: order.case,
            case_id: case.id.clone(),
            case_hash,
            repeat: order.repeat,
            model: self.model.name.clone(),
            judge: self.judge.as_ref().map(|judge| judge.name.clone()),
            temperature: self.model.applied_temperature(),
            max_output_tokens: self.model.sampling.max_tokens,
            seed,
            input: text::clip(&case.input, MAX_STORED_INPUT_BYTES),
            grades,
            lacks_files: false,
            usd: grading_usd + answer.as_ref().map_or(0.0, |reply| reply.usd),
            output: answer.ok(),
        })
    }

    /// The inner error says why this model cannot be given the case.
    fn request(
        &self,
        version: &Version,
        case: &Case,
        seed: u32,
    ) -> Result<Result<Request, String>> {
        let files = files_of(case)?;
        let mut request = Request {
            system: version.system.clone(),
            prompt: case.input.clone(),
            seed,
            ..Request::default()
        };
        for file in &files {
            match (file.text(), file.image_type()) {
                (Some(text), _) => {
                    request.prompt +=
                        &format!("\n\nThe file `{}`:\n{}", file.name, text::fenced(text, ""))
                }
                (None, Some(_)) => request.images.push(file.clone()),
                (None, None) if self.model.runs_tasks() => {}
                (None, None) => {
                    return Ok(Err(format!(
                        "a chat model cannot read the file `{}`; run this skill in an agent",
                        file.name
                    )));
                }
            }
        }
        request.task = self.model.runs_tasks().then(|| Task {
            skills: version.skill.iter().cloned().collect(),
            is_forced: true,
            has_untrusted_scripts: self.has_untrusted_scripts,
            input: case.input.clone(),
            files,
        });
        Ok(Ok(request))
    }

    /// Returns the grades in the order of the case's checks, and what the judge cost.
    async fn grade(
        &self,
        account: &Account,
        label: Option<&str>,
        version: &Version,
        case: &Case,
        reply: &Reply,
        seed: u32,
    ) -> Result<(Vec<Grade>, f64), Halt> {
        let (mut grades, mut questions, mut pictures) = (Vec::new(), Vec::new(), Vec::new());
        // With no skill at all, a check still needs whatever graders lie among the skill's files.
        let snapshot = version.snapshot().unwrap_or(&self.subject.snapshot);
        for check in self.suite.checks_of(case) {
            let mut skill_dir = PathBuf::new();
            if check.runs_programs() {
                skill_dir = self.subject.graders.folder_for(check, snapshot)?;
            }
            let grade = match (
                code_checks::incompleteness(check, case, reply),
                &check.method,
            ) {
                (Some(grade), _) => grade,
                (None, Method::Code(tests)) => code_checks::grade(check, tests, case, reply),
                (None, Method::Command(script)) => {
                    self.commands
                        .grade(check, script, case, reply, &skill_dir)
                        .await?
                }
                (None, Method::Judge(question)) => match self
                    .commands
                    .render(check, case, reply, &skill_dir, &mut pictures)
                    .await?
                {
                    Some(failed) => failed,
                    None => {
                        questions.push(judge::Question {
                            place: grades.len(),
                            check,
                            text: check.fill(question, case).into(),
                        });
                        Grade {
                            check: check.name.clone(),
                            passed: None,
                            reason: String::new(),
                        }
                    }
                },
            };
            grades.push(grade);
        }
        let Some(model) = self.judge.as_ref().filter(|_| !questions.is_empty()) else {
            return Ok((grades, 0.0));
        };
        let request = judge::request(
            case,
            reply,
            pictures.into_iter().flat_map(|(_, files)| files).collect(),
            &questions,
            seed,
        )?;
        let usd = judge::fill_in(
            model,
            account,
            label,
            request,
            reply,
            &questions,
            &mut grades,
        )
        .await?;
        Ok((grades, usd))
    }

    /// Stores a rollout, and returns its id.
    pub fn record(&self, account: &Account, mut rollout: Rollout) -> Result<i64> {
        rollout.clip_for_the_store();
        account.budget.store.add_rollout(account.job, &rollout)
    }
}

pub(super) fn files_of(case: &Case) -> Result<Vec<File>> {
    case.files
        .iter()
        .map(|file| {
            Ok(File {
                name: file.name.clone(),
                bytes: file.bytes()?,
            })
        })
        .collect()
}
