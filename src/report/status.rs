//! The report of `status`.

use super::numbers::pct;
use super::page::Page;
use crate::status::{Period, SkillStatus, Status};
use crate::text::{self, usd};

const MAX_OUTCOME_BYTES: usize = 90;

pub fn page(status: &Status) -> Page {
    let mut page = Page::default();
    let columns = ["period", "spent", "ceiling"];
    page.table("Spend", columns, status.spend.iter().map(spend_row));
    let columns = ["skill", "run", "score", "trend", "cost/output", "latest"];
    page.table("Skills", columns, status.skills.iter().map(skill_row));
    let waiting = status.skills.iter().filter_map(merge_hint);
    page.list("Waiting for a merge", waiting);
    page.list("Alerts", &status.alerts);
    page
}

fn spend_row(spent: &Period) -> [String; 3] {
    [
        spent.period.into(),
        usd(spent.usd),
        spent.ceiling_usd.map_or("-".into(), usd),
    ]
}

fn skill_row(skill: &SkillStatus) -> [String; 6] {
    let trend: Vec<String> = skill.trend.iter().map(|pct| format!("{pct:.0}")).collect();
    let outcome = skill.outcome.as_deref().unwrap_or_default();
    [
        skill.name.clone(),
        skill.run.map_or("-".into(), |state| state.to_string()),
        pct(skill.score),
        trend.join(" "),
        skill.usd_per_output.map_or("-".into(), usd),
        text::one_line(outcome, MAX_OUTCOME_BYTES),
    ]
}

fn merge_hint(skill: &SkillStatus) -> Option<String> {
    let branch = skill.unmerged_branch.as_ref()?;
    let path = text::shell_path(skill.path.as_ref());
    Some(format!("{branch}: skillrace merge {path}"))
}
