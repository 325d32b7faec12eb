//! Puts one output through its case's checks: code at once, commands in a sandbox, and all the
//! judge's questions in one call.

use std::path::PathBuf;

use anyhow::Result;

use super::evaluator::Evaluator;
use super::graders::names_skill_dir;
use super::rollout::Grade;
use super::version::Version;
use super::{code_checks, judge};
use crate::model::budget::Account;
use crate::model::{Halt, Reply};
use crate::suite::{Case, Check, Method, Suite};

pub struct Output<'a> {
    pub version: &'a Version,
    pub case: &'a Case,
    pub reply: &'a Reply,
    pub seed: u32,
    /// Tells its rollout from the job's others.
    pub label: &'a str,
    /// Empty, or one for each check.
    pub known_grades: &'a [Grade],
}

pub struct Graded {
    /// In the order of the case's checks.
    pub grades: Vec<Grade>,
    /// What the judge cost.
    pub usd: f64,
}

impl Graded {
    /// For a case that has no output.
    pub fn errors(suite: &Suite, case: &Case, cause: &str) -> Self {
        let grades = suite.checks_of(case).map(|check| error(check, cause));
        Self::free(grades.collect())
    }

    fn free(grades: Vec<Grade>) -> Self {
        Self { grades, usd: 0.0 }
    }
}

fn error(check: &Check, cause: &str) -> Grade {
    Grade {
        check: check.name.clone(),
        passed: None,
        reason: cause.to_owned(),
    }
}

impl Evaluator {
    pub(super) async fn grade(
        &self,
        account: &Account,
        output: &Output<'_>,
    ) -> Result<Graded, Halt> {
        let Output { case, reply, .. } = *output;
        if let Some(menu) = &self.menu {
            return Ok(Graded::free(vec![menu.grade(case, reply)]));
        }
        let mut grades = Vec::new();
        let mut questions = Vec::new();
        let mut pictures = Vec::new();
        for check in self.suite.checks_of(case) {
            if let Some(grade) = code_checks::incompleteness(check, case, reply) {
                grades.push(grade);
                continue;
            }
            if let (Method::Judge(_), Some(known)) =
                (&check.method, output.known_grades.get(grades.len()))
                && known.passed.is_some()
            {
                grades.push(known.clone());
                continue;
            }
            let skill_dir = self.skill_dir_for(check, output)?;
            let grade = match &check.method {
                Method::Code(tests) => code_checks::grade(check, tests, case, reply),
                Method::Command(script) => {
                    self.commands
                        .grade(check, script, case, reply, &skill_dir)
                        .await?
                }
                Method::Judge(question) => {
                    let render =
                        self.commands
                            .render(check, case, reply, &skill_dir, &mut pictures);
                    let failure = render.await?;
                    if failure.is_none() {
                        questions.push(judge::Question {
                            place: grades.len(),
                            check,
                            text: check.fill(question, case).into(),
                        });
                    }
                    // It stays an error unless the judge answers.
                    failure.unwrap_or_else(|| error(check, ""))
                }
            };
            grades.push(grade);
        }
        let Some(model) = self.judge.as_ref().filter(|_| !questions.is_empty()) else {
            return Ok(Graded::free(grades));
        };
        let pictures = pictures.into_iter().flat_map(|(_, files)| files).collect();
        let request = judge::request(case, reply, pictures, &questions, output.seed)?;
        if self.repeats_verdicts {
            let usd = judge::fill_in(
                model,
                account,
                None,
                request,
                reply,
                &questions,
                &mut grades,
            )
            .await?;
            return Ok(Graded { grades, usd });
        }
        let asking = self.verdicts.asking(model, &request, output.label);
        let _turn = asking.turn.lock().await;
        let label = asking.label();
        let usd = judge::fill_in(
            model,
            account,
            Some(&label),
            request,
            reply,
            &questions,
            &mut grades,
        )
        .await?;
        let usd = if asking.is_paid_by(output.label) {
            usd
        } else {
            0.0
        };
        Ok(Graded { grades, usd })
    }

    /// What the check's commands see as `$SKILL_DIR`.
    fn skill_dir_for(&self, check: &Check, output: &Output) -> Result<PathBuf> {
        if !check.runs_programs() {
            return Ok(PathBuf::new());
        }
        // A command that names nothing there has no grader in it, and may run an answer that calls
        // the edited scripts.
        let tests_scripts = self.has_untrusted_scripts && !names_skill_dir(check);
        let snapshot = match output.version.snapshot() {
            Some(own) if !self.has_fixed_graders || tests_scripts => own,
            _ => &self.subject.snapshot,
        };
        self.subject
            .graders
            .folder_for(check, output.case, snapshot)
    }
}
