//! Reports of `eval`, `compare`, `audit`, `triggers`, `verify` and `status`.

use serde_json::json;

use super::{Page, gain, pct, score};
use crate::stats::{Estimate, Paired};
use crate::study::audit::Audit;
use crate::study::compare::{Cell, Comparison};
use crate::study::gate::{Gate, Scored};
use crate::study::status::{SkillStatus, Status};
use crate::study::triggers::{QueryResult, Triggered};
use crate::study::verify::Verified;
use crate::text::{self, json::plain, plural, usd};

const FAILURES_SHOWN: usize = 5;

fn change(result: &Paired) -> String {
    format!(
        "{} points, from {:.1}% to {:.1}%",
        gain(result.gain),
        result.before,
        result.after
    )
}

pub fn evals(skills: &[Scored], gate: &Gate, spent_usd: f64) -> Page {
    let mut page = Page::default();
    for skill in skills {
        let estimate = || {
            Some(Estimate {
                value: skill.pct?,
                low: skill.low?,
                high: skill.high?,
            })
        };
        page.title(format!(
            "{}: {}",
            skill.name,
            estimate()
                .filter(|_| skill.error.is_none())
                .map_or("no result".into(), score)
        ));
        page.text(format!(
            "{} of {} checks passed, with {}.",
            skill.tally.passed,
            skill.tally.total,
            plural(skill.tally.errors, "error")
        ));
        if let Some(revision) = gate.against.as_ref().filter(|_| skill.error.is_none()) {
            page.text(
                skill
                    .against
                    .as_ref()
                    .map_or(format!("The skill is new since {revision}."), |result| {
                        format!("Against {revision}: {}.", change(result))
                    }),
            );
        }
        let lines = skill
            .without_skill
            .iter()
            .map(|result| format!("Against no skill: {}.", change(result)));
        let lines = lines
            .chain(
                skill
                    .failures
                    .iter()
                    .map(|failure| format!("FAILED: {failure}.")),
            )
            .chain(
                skill
                    .error
                    .iter()
                    .map(|error| format!("NO RESULT: {error}")),
            );
        for line in lines.chain(skill.has_passed_gates.then(|| "PASSED.".into())) {
            page.text(line);
        }
        page.table(
            "",
            ["check", "passed", "of"],
            skill.checks.iter().map(|check| {
                [
                    check.name.clone(),
                    pct(check.tally.pct()),
                    check.tally.total.to_string(),
                ]
            }),
        );
        let reasons = skill
            .results
            .reasons
            .iter()
            .take(FAILURES_SHOWN)
            .map(|(&case, why)| {
                format!(
                    "{}: {}",
                    skill.results.case_ids[case],
                    text::one_line(&why.replace('\n', "; "), 240)
                )
            });
        page.list(
            &format!(
                "{} fell short, among them",
                plural(skill.results.reasons.len(), "case")
            ),
            reasons,
        );
    }
    page.heading(format!(
        "{}, {} spent",
        plural(skills.len(), "skill"),
        usd(spent_usd)
    ));
    page
}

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
                "{:+.1}{}",
                result.gain.value,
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
    )
    .list("Not verified this time", unverified);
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
