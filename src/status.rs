//! Runs, scores, spend and alerts at a glance, from the store alone.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use crate::eval::Allowance;
use crate::model::Role;
use crate::model::budget::{ALERT_SHARE, today};
use crate::optimize::results;
use crate::settings::Ceilings;
use crate::skill::find;
use crate::store::{Job, Kind, Store, to_usd};
use crate::text::usd;

const TREND_LENGTH: usize = 5;

#[derive(Serialize)]
pub struct Status {
    pub spend: Vec<Period>,
    pub skills: Vec<SkillStatus>,
    pub alerts: Vec<String>,
}

#[derive(Serialize)]
pub struct Period {
    pub period: &'static str,
    pub usd: f64,
    pub ceiling_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct SkillStatus {
    pub name: String,
    pub path: String,
    /// Of its latest run.
    pub run: Option<RunState>,
    pub outcome: Option<String>,
    pub unmerged_branch: Option<String>,
    pub score: Option<f64>,
    /// Its latest scores, the oldest first.
    pub trend: Vec<f64>,
    pub usd_per_output: Option<f64>,
    pub last_active: Timestamp,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunState {
    Live,
    Interrupted,
    Stalled,
    Finished,
}

pub fn status(store: &Store, ceilings: Ceilings) -> Result<Status> {
    let spend = spend(store, ceilings)?;
    let mut alerts: Vec<String> = spend.iter().filter_map(Period::alert).collect();
    let mut jobs_by_skill: BTreeMap<String, Vec<Job>> = BTreeMap::new();
    for job in store.latest_jobs(TREND_LENGTH as i64)? {
        if job.kind != Kind::Curate && Path::new(&job.skill).exists() {
            jobs_by_skill
                .entry(job.skill.clone())
                .or_default()
                .push(job);
        }
    }
    let mut skills = Vec::new();
    for (path, jobs) in jobs_by_skill {
        let skill = SkillStatus::of(store, path, &jobs)?;
        for kind in [Kind::Run, Kind::Verify] {
            let newest = jobs.iter().find(|job| job.kind == kind && job.is_finished);
            if let Some(alert) = newest.and_then(|job| job.summary.alert.as_ref()) {
                alerts.push(format!("{}: {alert}", skill.name));
            }
        }
        skills.push(skill);
    }
    Ok(Status {
        spend,
        skills,
        alerts,
    })
}

fn spend(store: &Store, ceilings: Ceilings) -> Result<Vec<Period>> {
    let day = today();
    let monday = day - i64::from(day.weekday().to_monday_zero_offset()).days();
    let limits = Allowance::default().limits(&[ceilings]);
    let period = |period, since, ceiling_usd| -> Result<Period> {
        let usd = to_usd(store.spent_since(since)?);
        Ok(Period {
            period,
            usd,
            ceiling_usd,
        })
    };
    Ok(vec![
        period("today", day, limits.daily.map(|ceiling| ceiling.usd))?,
        period("this week", monday, None)?,
        period(
            "this month",
            day.first_of_month(),
            limits.monthly.map(|ceiling| ceiling.usd),
        )?,
    ])
}

impl Period {
    fn alert(&self) -> Option<String> {
        let ceiling = self.ceiling_usd?;
        let is_near = self.usd > 0.0 && self.usd >= ALERT_SHARE * ceiling;
        is_near.then(|| {
            format!(
                "{} of the ceiling of {} is spent {}",
                usd(self.usd),
                usd(ceiling),
                self.period
            )
        })
    }
}

impl RunState {
    fn of(run: &Job) -> Self {
        if run.is_live() {
            Self::Live
        } else if !run.is_finished {
            Self::Interrupted
        } else if run.summary.alert.is_some() {
            Self::Stalled
        } else {
            Self::Finished
        }
    }
}

impl SkillStatus {
    /// `jobs` are its latest, the newest first.
    fn of(store: &Store, path: String, jobs: &[Job]) -> Result<Self> {
        // A run's score is of its sealed cases alone, so it is no part of a trend of whole suites.
        let whole_suites = jobs.iter().filter(|job| job.kind != Kind::Run);
        let mut trend: Vec<f64> = whole_suites
            .filter_map(|job| job.summary.score)
            .take(TREND_LENGTH)
            .collect();
        trend.reverse();
        let any_score = jobs.iter().find_map(|job| job.summary.score);
        let finished = jobs.iter().take_while(|job| job.is_finished);
        let outcome = finished
            .map(|job| &job.summary.outcome)
            .find(|it| !it.is_empty());
        let waiting = results::waiting(store, &path)?;
        Ok(Self {
            name: name_of(Path::new(&path)),
            path,
            run: jobs
                .iter()
                .find(|job| job.kind == Kind::Run)
                .map(RunState::of),
            outcome: outcome.cloned(),
            unmerged_branch: waiting.first().map(|offer| offer.stored.run.branch.clone()),
            score: trend.last().copied().or(any_score),
            trend,
            usd_per_output: usd_per_output(store, jobs)?,
            last_active: jobs[0].started,
        })
    }
}

fn usd_per_output(store: &Store, jobs: &[Job]) -> Result<Option<f64>> {
    let has_outputs = |job: &&Job| job.summary.outputs > 0 && job.summary.score.is_some();
    let Some(job) = jobs.iter().find(has_outputs) else {
        return Ok(None);
    };
    let mut by_role = store.spend_by_role(job.id)?;
    by_role.remove(Role::Proposer.name());
    let usd: f64 = by_role.values().map(|spend| spend.usd).sum();
    Ok(Some(usd / job.summary.outputs as f64))
}

/// The store knows a description by its skill's file.
fn name_of(key: &Path) -> String {
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    if key.is_file() && key.file_name().is_some_and(find::is_skill_name) {
        format!("{} (description)", name(find::folder_of(key)))
    } else {
        name(key)
    }
}
