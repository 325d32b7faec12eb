//! The report of `run --dry-run`.

use super::page::Page;
use crate::optimize::DryRun;
use crate::text::{plural, usd};

pub fn page(skills: &[DryRun]) -> Page {
    let mut page = Page::default();
    for skill in skills {
        let forecast = &skill.forecast.figures;
        page.title(format!("{} on {}", skill.name, skill.model));
        if let Some(refusal) = &forecast.refusal {
            page.text(format!("It would not start: {refusal}."));
        } else {
            let proof = match forecast.provable_gain {
                Some(gain) => format!(
                    "about {gain:.0} points, on {}",
                    plural(forecast.test_cases, "sealed case")
                ),
                None => "none, since the suite is too small to seal any cases".into(),
            };
            let rows = [
                ["a rollout".into(), usd(forecast.rollout_usd)],
                ["a proposal".into(), usd(forecast.proposal_usd)],
                [
                    "edits".into(),
                    format!("{} (stop: {})", forecast.edits, forecast.stop),
                ],
                [
                    "in all".into(),
                    format!(
                        "{} for {}",
                        usd(forecast.usd),
                        plural(forecast.rollouts, "rollout")
                    ),
                ],
                ["time".into(), forecast.time()],
                ["least provable gain".into(), proof],
            ];
            page.table("", ["forecast", ""], rows);
        }
        if let Some(way) = forecast.way_to_prove_10() {
            page.text(format!("Note: {way}."));
        }
        page.list("Assumptions", &skill.forecast.assumptions);
    }
    page
}
