//! Self-contained pages. They hold no script, and their policy forbids any request.

use std::collections::BTreeMap;

use anyhow::Result;
use minijinja::{Environment, value::Serde};
use serde::Serialize;
use serde_json::json;

use super::Page;
use crate::eval::{Grade, Rollout};
use crate::optimize::{Iteration, RunReport};
use crate::stats::Tally;
use crate::store::Store;
use crate::text;

const OWN_CHECKS: &str = "its own checks";
const MAX_CASES: usize = 300;
const MAX_OUTPUT_BYTES: usize = 4000;
const MAX_PICTURE_BYTES: usize = 8 << 20;

fn render(name: &str, values: impl Serialize) -> Result<String> {
    let mut templates = Environment::new();
    templates.add_template("base.html", include_str!("pages/base.html"))?;
    templates.add_template("style.css", include_str!("pages/style.css"))?;
    templates.add_template("diff.html", include_str!("pages/diff.html"))?;
    templates.add_template("page.html", include_str!("pages/page.html"))?;
    templates.add_template("run.html", include_str!("pages/run.html"))?;
    templates.add_filter("fixed", |value: f64| format!("{value:.1}"));
    templates.add_filter("signed", |value: f64| format!("{value:+.1}"));
    templates.add_filter("usd", text::usd);
    Ok(text::printable(
        &templates.get_template(name)?.render(Serde(values))?,
    ))
}

pub fn page(page: &Page) -> Result<String> {
    render("page.html", json!({"blocks": page}))
}

/// One case under the first and the last version.
#[derive(Default, Serialize)]
struct CaseView {
    id: String,
    input: String,
    /// For each check, by name: its tallies before and after.
    cells: BTreeMap<String, [Tally; 2]>,
    outputs: [Option<OutputView>; 2],
}

#[derive(Serialize)]
struct OutputView {
    text: String,
    grades: Vec<Grade>,
    pictures: Vec<String>,
}

/// The sealed test's outputs. Until there is one, the baseline's stand beside those of the last kept edit.
pub fn run(store: &Store, story: &RunReport) -> Result<String> {
    let last_kept = story
        .edits
        .iter()
        .rfind(|tried| tried.is_kept())
        .map(|tried| tried.number);
    let (mut cases, mut checks, mut picture_room) = (
        BTreeMap::<usize, CaseView>::new(),
        Vec::new(),
        MAX_PICTURE_BYTES,
    );
    store.each_rollout(story.job, |_, rollout: Rollout| {
        let side = match (story.verdict, rollout.stage.as_str()) {
            (Some(_), "final") => usize::from(rollout.version == "last"),
            (None, "baseline") => 0,
            (None, "race" | "confirm") if Some(rollout.iteration) == last_kept => 1,
            _ => return Ok(()),
        };
        if cases.len() >= MAX_CASES && !cases.contains_key(&rollout.case) {
            return Ok(());
        }
        if cases.is_empty() {
            checks = rollout
                .grades
                .iter()
                .map(|grade| grade.check.clone())
                .collect();
        }
        let case = cases.entry(rollout.case).or_insert_with(|| CaseView {
            id: rollout.case_id.clone(),
            input: rollout.input.clone(),
            ..CaseView::default()
        });
        for grade in &rollout.grades {
            case.cells.entry(grade.check.clone()).or_default()[side].add(grade.passed);
        }
        case.outputs[side].get_or_insert_with(|| {
            let pictures = rollout
                .output
                .iter()
                .flat_map(|output| &output.files)
                .filter_map(|file| file.data_url());
            let pictures = pictures
                .filter(|url| {
                    picture_room
                        .checked_sub(url.len())
                        .map(|left| picture_room = left)
                        .is_some()
                })
                .collect();
            OutputView {
                text: text::clip(rollout.text(), MAX_OUTPUT_BYTES),
                grades: rollout.grades.clone(),
                pictures,
            }
        });
        Ok(())
    })?;
    let mut cases: Vec<CaseView> = cases.into_values().collect();
    checks.retain(|check| cases.iter().all(|case| case.cells.contains_key(check)));
    // A column for each check that only some cases have would make the grid too wide to read.
    for case in cases
        .iter_mut()
        .filter(|case| case.cells.len() > checks.len())
    {
        let own = [0, 1].map(|side| {
            case.cells
                .iter()
                .filter(|cell| !checks.contains(cell.0))
                .map(|cell| cell.1[side])
                .sum()
        });
        case.cells.insert(OWN_CHECKS.into(), own);
    }
    checks.extend(
        cases
            .iter()
            .any(|case| case.cells.contains_key(OWN_CHECKS))
            .then(|| OWN_CHECKS.into()),
    );
    render(
        "run.html",
        json!({"story": story, "cost": super::run::cost(story), "marks": marks(&story.edits), "cases": cases, "checks": checks}),
    )
}

/// Where each iteration stands on the chart, in percent of its width and height.
fn marks(iterations: &[Iteration]) -> Vec<serde_json::Value> {
    let decided = iterations.iter().filter(|tried| tried.status.is_some());
    let mut current = iterations.first().map_or(0.0, |first| first.estimate);
    let mark = |tried: &Iteration| {
        // A race's own score is of cases picked for being hard, so a dropped edit is drawn on the line, less any clear harm.
        let own = if tried.is_kept() || tried.number == 0 {
            tried.estimate
        } else {
            current
                + if tried.is_harmful {
                    tried.outlook.mean
                } else {
                    0.0
                }
        };
        current = tried.estimate;
        let x = 100.0 * (tried.number as f64 + 0.5) / iterations.len() as f64;
        json!({"number": tried.number, "status": tried.status, "hypothesis": tried.hypothesis, "x": x, "y": 100.0 - own.clamp(0.0, 100.0), "line": 100.0 - current})
    };
    decided.map(mark).collect()
}
