//! Reports of `compare`, `audit`, `triggers`, `verify` and `status`.

use serde_json::json;

use super::{Page, change, gain, pct, score};
use crate::audit::Audit;
use crate::compare::{Cell, Comparison};
use crate::formats::json::plain;
use crate::stats::Estimate;
use crate::status::{SkillStatus, Status};
use crate::text;
use crate::text::plural;
use crate::text::usd;
use crate::triggers::{QueryResult, Triggered};
use crate::verify::Verified;

pub fn comparison(comparison: &Comparison) -> Page {
    let mut page = Page::default();
    page.title(format!("{}: comparison", comparison.name))
        .text(format!(
            "Scores and gains have 95% intervals. Spent {}.",
            usd(comparison.spent_usd)
        ));
    let row = |cell: &Cell| {
        let tokens = format!("{} / {}", cell.input_tokens, cell.output_tokens);
        [
            cell.model.clone(),
            cell.suite.clone(),
            cell.version.clone(),
            score(cell.score),
            cell.gain.map_or("base".into(), gain),
            usd(cell.usd_per_output),
            tokens,
        ]
    };
    page.table(
        "",
        [
            "model",
            "suite",
            "version",
            "score",
            "gain",
            "cost/output",
            "tokens in / out",
        ],
        comparison.cells.iter().map(row),
    )
    .list("Findings", &comparison.findings);
    page
}

pub fn audit(audit: &Audit) -> Page {
    let mut page = Page::default();
    page.title(format!(
        "{}: {} about its suite",
        audit.name,
        plural(audit.findings.len(), "finding")
    ));
    page.text(format!(
        "{} scored {}. Spent {}.",
        plural(audit.outputs, "output"),
        score(audit.score),
        usd(audit.spent_usd)
    ));
    let facts = [
        (audit.detectable_gain < 100.0).then(|| {
            format!(
                "A run can prove gains of about {:.0} points or more.",
                audit.detectable_gain
            )
        }),
        audit.judge_consistency.map(|share| {
            format!(
                "Asked again, the judge repeats {:.0}% of its verdicts.",
                100.0 * share
            )
        }),
        audit
            .label_kappa
            .map(|kappa| format!("Agreement with your labels: kappa {kappa:.2}.")),
    ];
    page.list("", facts.into_iter().flatten());
    for finding in &audit.findings {
        page.heading(finding.rule)
            .text(format!("{}.", finding.message))
            .text(format!("Remedy: {}", finding.remedy));
    }
    page.table(
        "Checks",
        ["check", "passed", "of"],
        audit
            .checks
            .iter()
            .map(|(name, tally)| [name.clone(), pct(tally.pct()), tally.total.to_string()]),
    );
    page
}

pub fn triggers(result: &Triggered, was_asked_to_suggest: bool) -> Page {
    let (mut page, share) = (Page::default(), |share: Option<Estimate>| {
        share.map_or("not measurable".into(), score)
    });
    page.title(format!(
        "{}: among {}",
        result.name,
        plural(result.siblings, "sibling")
    ));
    page.text(format!(
        "Precision {}, recall {}, {}.",
        share(result.precision),
        share(result.recall),
        plural(result.errors, "error")
    ));
    let row = |query: &QueryResult| {
        let thieves: Vec<String> = query
            .stolen_by
            .iter()
            .map(|(name, times)| format!("{name} ({times})"))
            .collect();
        [
            if query.should_trigger {
                "missed"
            } else {
                "false alarm"
            }
            .into(),
            format!("{} of {}", query.triggers, query.runs),
            thieves.join(", "),
            text::one_line(&query.query, 100),
        ]
    };
    let mistakes = result
        .queries
        .iter()
        .filter(|query| query.triggers != if query.should_trigger { query.runs } else { 0 });
    page.table(
        "Mistakes",
        ["kind", "fired", "stolen by", "query"],
        mistakes.map(row),
    );
    if let Some(suggestion) = &result.suggestion {
        let queries = if suggestion.is_sealed {
            "queries that took no part in the search"
        } else {
            "the same queries, too few to hold any back"
        };
        page.heading("The description that won the race")
            .text(&suggestion.description)
            .text(format!(
                "Right decisions on {queries}: {}.",
                change(&suggestion.test)
            ));
    } else if was_asked_to_suggest {
        page.text("No description beat the present one.");
    }
    page
}

pub fn verified(skills: &[Verified], unverified: &[String]) -> Page {
    let mut page = Page::default();
    let row = |skill: &Verified| {
        let history = skill.against_history.map_or("first time".into(), |result| {
            format!(
                "{}{}",
                gain(result.gain),
                if skill.drift { " DRIFT" } else { "" }
            )
        });
        [
            skill.name.clone(),
            score(skill.score),
            history,
            pct(skill.real_outputs.map(|real| real.value)),
            plain(&json!(skill.recommendation)),
            skill.reason.clone(),
        ]
    };
    page.table(
        "",
        ["skill", "score", "change", "real outputs", "advice", "why"],
        skills.iter().map(row),
    );
    let mut remarks = Vec::new();
    for skill in skills {
        let name = &skill.name;
        if skill
            .against_history
            .is_some_and(|result| result.gain.value < 0.0)
        {
            let cases = text::one_line(&skill.worse_cases.join(", "), 300);
            remarks.push(format!("{name}: these cases scored lower: {cases}"));
        }
        if skill.errors > 0 {
            remarks.push(format!(
                "{name}: {} gave an error",
                plural(skill.errors, "check")
            ));
        }
        if let Some(first) = skill.left_out.first() {
            let count = plural(skill.left_out.len(), "thing");
            remarks.push(format!(
                "{name}: {count} left out of the suite. The first: {first}"
            ));
        }
    }
    page.list("Remarks", remarks);
    page.list("Not verified this time", unverified);
    page
}

pub fn status(status: &Status) -> Page {
    let mut page = Page::default();
    page.table(
        "Spend",
        ["period", "spent", "ceiling"],
        status.spend.iter().map(|spent| {
            [
                spent.period.into(),
                usd(spent.usd),
                spent.ceiling_usd.map_or("-".into(), usd),
            ]
        }),
    );
    let row = |skill: &SkillStatus| {
        let trend: Vec<String> = skill
            .trend
            .iter()
            .map(|score| format!("{score:.0}"))
            .collect();
        let cost = skill.usd_per_output.map_or("-".into(), usd);
        [
            skill.name.clone(),
            skill.run.unwrap_or("-").into(),
            pct(skill.score),
            trend.join(" "),
            cost,
            text::one_line(skill.outcome.as_deref().unwrap_or_default(), 90),
        ]
    };
    page.table(
        "Skills",
        ["skill", "run", "score", "trend", "cost/output", "latest"],
        status.skills.iter().map(row),
    );
    let waiting = status.skills.iter().filter_map(|skill| {
        Some(format!(
            "{}: skillrace merge {}",
            skill.unmerged_branch.as_ref()?,
            text::shell_path(skill.path.as_ref())
        ))
    });
    page.list("Waiting for a merge", waiting)
        .list("Alerts", &status.alerts);
    page
}
