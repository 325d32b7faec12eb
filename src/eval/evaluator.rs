//! A subject, its suite and its models, checked and ready to run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::command_checks::Commands;
use super::known_verdicts::KnownVerdicts;
use super::lab::Lab;
use super::menu::{self, Menu};
use super::subject::Subject;
use super::version::Version;
use crate::hash;
use crate::model::{Model, Role};
use crate::settings::Settings;
use crate::skill::snapshot::Blob;
use crate::skill::{Skill, SubjectKind};
use crate::suite::Suite;
use crate::workspace::Disk;
use crate::workspace::past::Past;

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
    /// Set where versions are a search's edits, which must have no say in their own grading.
    pub has_fixed_graders: bool,
    /// The skills to choose from, if the subject is a description.
    pub menu: Option<Menu>,
    /// Set where the judge itself is being measured, and so must be asked anew each time.
    pub repeats_verdicts: bool,
    pub(super) verdicts: KnownVerdicts,
    pub(super) commands: Commands,
}

impl Evaluator {
    pub fn of(lab: &Lab, skill: Skill) -> Result<Self> {
        let suite = match skill.kind {
            SubjectKind::Description => menu::queries_as_suite(&skill)?,
            SubjectKind::Skill | SubjectKind::Instructions => Suite::of(&skill)?,
        };
        let settings = lab.settings(&skill)?;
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
        let mut judge = None;
        if suite.needs_judge() {
            judge = Some(lab.model(settings.judge_name()?, Role::Judge, &settings)?);
        }
        for check in suite.all_checks() {
            ensure!(
                model.runs_tasks() || !check.needs_agent(),
                "{}: check `{}` looks at written files or tool calls, which a chat model cannot \
                 do; set `model` to claude-code:, codex: or command:",
                check.origin,
                check.name
            );
        }
        let mut menu = None;
        if skill.kind == SubjectKind::Description {
            menu = Some(Menu::around(&skill, model.is_agent())?);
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
            has_fixed_graders: false,
            menu,
            repeats_verdicts: false,
            verdicts: KnownVerdicts::default(),
            commands,
        })
    }

    /// The room that the dearer of a rollout's calls needs in the budget.
    pub fn headroom_usd(&self) -> f64 {
        let judge = self
            .judge
            .as_ref()
            .map_or(0.0, |judge| judge.headroom_usd());
        self.model.headroom_usd().max(judge)
    }

    pub fn judge_tuning(&self) -> String {
        let judge = self.judge.as_ref();
        judge.map(|judge| judge.tuning.clone()).unwrap_or_default()
    }

    /// Differs with the `reasoning_effort` and `extra_body` of the model or the judge.
    pub fn tuning(&self) -> String {
        format!("{} {}", self.model.tuning, self.judge_tuning())
            .trim_end()
            .to_owned()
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
        let on_disk = self.working_copy().linked.given;
        for name in edited.linked.given.difference(&on_disk) {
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
}
