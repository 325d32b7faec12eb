//! Runs, scores, spend and alerts at a glance, from the store alone.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use crate::eval::Allowance;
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
    /// `live`, `interrupted`, `stalled` or `finished`, for its latest run.
    pub run: Option<&'static str>,
    pub outcome: Option<String>,
    pub unmerged_branch: Option<String>,
    pub score: Option<f64>,
    /// Its latest scores, the oldest first.
    pub trend: Vec<f64>,
    pub usd_per_output: Option<f64>,
    pub last_active: Timestamp,
}

pub fn status(store: &Store, ceilings: Ceilings) -> Result<Status> {
    let (day, limits) = (today(), Allowance::default().limits(&[ceilings]));
    let monday = day - i64::from(day.weekday().to_monday_zero_offset()).days();
    let periods = [
        ("today", day, limits.daily_usd),
        ("this week", monday, None),
        ("this month", day.first_of_month(), limits.monthly_usd),
    ];
    let period = |(period, since, ceiling_usd)| {
        Ok(Period {
            period,
            usd: to_usd(store.spent_since(since)?),
            ceiling_usd,
        })
    };
    let spend: Vec<Period> = periods.into_iter().map(period).collect::<Result<_>>()?;
    let near = |spent: &Period| {
        spent
            .ceiling_usd
            .filter(|&ceiling| spent.usd > 0.0 && spent.usd >= ALERT_SHARE * ceiling)
            .map(|ceiling| {
                format!(
                    "{} of the ceiling of {} is spent {}",
                    usd(spent.usd),
                    usd(ceiling),
                    spent.period
                )
            })
    };
    let mut status = Status {
        alerts: spend.iter().filter_map(near).collect(),
        spend,
        skills: Vec::new(),
    };

    let mut jobs: BTreeMap<String, Vec<Job>> = BTreeMap::new();
    store
        .latest_jobs(TREND_LENGTH as i64)?
        .into_iter()
        .filter(|job| job.kind != Kind::Curate)
        .for_each(|job| jobs.entry(job.skill.clone()).or_default().push(job));
    for (path, jobs) in jobs
        .into_iter()
        .filter(|(path, _)| Path::new(path).exists())
    {
        let name = name_of(Path::new(&path));
        let run = jobs.iter().find(|job| job.kind == Kind::Run);
        let state = run.map(|run| match (run.is_finished, &run.summary.alert) {
            (false, _) if run.is_live() => "live",
            (false, _) => "interrupted",
            (true, Some(_)) => "stalled",
            (true, None) => "finished",
        });
        let newest = |kind| jobs.iter().find(|job| job.kind == kind && job.is_finished);
        status.alerts.extend(
            [Kind::Run, Kind::Verify].into_iter().filter_map(|kind| {
                Some(format!("{name}: {}", newest(kind)?.summary.alert.as_ref()?))
            }),
        );
        // A run's score is of its sealed cases alone, so it does not belong in a trend of whole suites.
        let mut trend: Vec<f64> = jobs
            .iter()
            .filter(|job| job.kind != Kind::Run)
            .filter_map(|job| job.summary.score)
            .take(TREND_LENGTH)
            .collect();
        trend.reverse();
        let priced = jobs
            .iter()
            .find(|job| job.summary.outputs > 0 && job.summary.score.is_some());
        let per_output = |job: &Job| {
            Ok::<_, anyhow::Error>(
                store
                    .spend_by_role(job.id)?
                    .iter()
                    .filter(|(role, _)| *role != "proposer")
                    .map(|(_, spend)| spend.usd)
                    .sum::<f64>()
                    / job.summary.outputs as f64,
            )
        };
        status.skills.push(SkillStatus {
            run: state,
            outcome: jobs
                .iter()
                .take_while(|job| job.is_finished)
                .map(|job| job.summary.outcome.clone())
                .find(|outcome| !outcome.is_empty()),
            unmerged_branch: results::waiting(store, &path)?
                .first()
                .map(|offer| offer.stored.run.branch.clone()),
            score: trend
                .last()
                .copied()
                .or(jobs.iter().find_map(|job| job.summary.score)),
            trend,
            usd_per_output: priced.map(per_output).transpose()?,
            last_active: jobs[0].started,
            name,
            path,
        });
    }
    Ok(status)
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
