//! The report of `audit`.

use super::numbers::{pct, score};
use super::page::Page;
use crate::audit::Audit;
use crate::text::{plural, usd};

pub fn page(audit: &Audit) -> Page {
    let mut page = Page::default();
    let findings = plural(audit.findings.len(), "finding");
    page.title(format!("{}: {findings} about its suite", audit.name));
    page.text(format!(
        "{} scored {}. Spent {}.",
        plural(audit.outputs, "output"),
        score(audit.score),
        usd(audit.spent_usd)
    ));
    page.list("", facts(audit));
    for finding in &audit.findings {
        page.heading(finding.rule.name());
        page.text(format!("{}.", finding.message));
        page.text(format!("Remedy: {}", finding.remedy));
    }
    let checks = audit.checks.iter();
    let rows =
        checks.map(|(name, tally)| [name.clone(), pct(tally.pct()), tally.total.to_string()]);
    page.table("Checks", ["check", "passed", "of"], rows);
    page
}

fn facts(audit: &Audit) -> Vec<String> {
    let mut facts = Vec::new();
    let gain = audit.detectable_gain;
    if gain < 100.0 {
        facts.push(format!(
            "A run can prove gains of about {gain:.0} points or more."
        ));
    }
    if let Some(share) = audit.judge_consistency {
        let repeated = 100.0 * share;
        facts.push(format!(
            "Asked again, the judge repeats {repeated:.0}% of its verdicts."
        ));
    }
    if let Some(kappa) = audit.label_kappa {
        facts.push(format!("Agreement with your labels: kappa {kappa:.2}."));
    }
    facts
}
