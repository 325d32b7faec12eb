//! Self-contained pages. They hold no script, and their policy forbids any request.

use std::collections::BTreeMap;

use anyhow::Result;
use minijinja::{Environment, value::Serde};
use serde::Serialize;
use serde_json::json;

use super::page::Page;
use crate::eval::{Grade, Rollout};
use crate::optimize::{self, Iteration, RunReport, Stage};
use crate::stats::Tally;
use crate::store::Store;
use crate::text;

const OWN_CHECKS: &str = "its own checks";
const BEFORE: usize = 0;
const AFTER: usize = 1;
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

/// The cases of a run's page, in the suite's order.
struct CaseGrid {
    cases: BTreeMap<usize, CaseView>,
    /// The first case's checks.
    checks: Vec<String>,
    picture_room: usize,
}

/// Where an iteration stands on the chart, in percent of its width and height.
#[derive(Serialize)]
struct Mark<'a> {
    number: usize,
    status: String,
    hypothesis: &'a str,
    x: f64,
    y: f64,
    /// The height of the current skill's line.
    line: f64,
}

pub fn run(store: &Store, report: &RunReport) -> Result<String> {
    let mut grid = CaseGrid {
        cases: BTreeMap::new(),
        checks: Vec::new(),
        picture_room: MAX_PICTURE_BYTES,
    };
    store.each_rollout(report.job, |_, rollout: Rollout| {
        if let Some(side) = side_of(&rollout, report)? {
            grid.add(&rollout, side);
        }
        Ok(())
    })?;
    grid.pool_own_checks();
    let values = json!({
        "report": report,
        "cost": super::run::cost(report),
        "marks": marks(&report.edits),
        "cases": grid.cases.values().collect::<Vec<_>>(),
        "checks": grid.checks,
    });
    render("run.html", values)
}

/// The page shows the final test. Until there is one, the baseline stands beside the last kept edit.
fn side_of(rollout: &Rollout, report: &RunReport) -> Result<Option<usize>> {
    let last_kept = report.edits.iter().rfind(|it| it.is_kept());
    let is_of_last_kept = last_kept.is_some_and(|it| it.number == rollout.iteration);
    Ok(match (report.verdict, rollout.stage.parse()?) {
        (Some(_), Stage::Final) if rollout.version == optimize::LAST => Some(AFTER),
        (Some(_), Stage::Final) | (None, Stage::Baseline) => Some(BEFORE),
        (None, Stage::Race | Stage::Confirm) if is_of_last_kept => Some(AFTER),
        _ => None,
    })
}

impl CaseGrid {
    fn add(&mut self, rollout: &Rollout, side: usize) {
        if self.cases.len() >= MAX_CASES && !self.cases.contains_key(&rollout.case) {
            return;
        }
        if self.cases.is_empty() {
            self.checks = rollout
                .grades
                .iter()
                .map(|grade| grade.check.clone())
                .collect();
        }
        let case = self.cases.entry(rollout.case).or_insert_with(|| CaseView {
            id: rollout.case_id.clone(),
            input: rollout.input.clone(),
            ..CaseView::default()
        });
        for grade in &rollout.grades {
            case.cells.entry(grade.check.clone()).or_default()[side].add(grade.passed);
        }
        if case.outputs[side].is_some() {
            return;
        }
        let mut pictures = Vec::new();
        let files = rollout.output.iter().flat_map(|output| &output.files);
        for url in files.filter_map(|file| file.data_url()) {
            if url.len() <= self.picture_room {
                self.picture_room -= url.len();
                pictures.push(url);
            }
        }
        case.outputs[side] = Some(OutputView {
            text: text::clip(rollout.text(), MAX_OUTPUT_BYTES),
            grades: rollout.grades.clone(),
            pictures,
        });
    }

    /// A column for each check that only some cases have would make the grid too wide to read.
    fn pool_own_checks(&mut self) {
        let Self { cases, checks, .. } = self;
        checks.retain(|check| cases.values().all(|case| case.cells.contains_key(check)));
        let mut has_own = false;
        for case in cases
            .values_mut()
            .filter(|case| case.cells.len() > checks.len())
        {
            let own = case
                .cells
                .iter()
                .filter(|(check, _)| !checks.contains(check));
            let sums = [BEFORE, AFTER].map(|side| own.clone().map(|(_, cell)| cell[side]).sum());
            case.cells.insert(OWN_CHECKS.into(), sums);
            has_own = true;
        }
        if has_own {
            checks.push(OWN_CHECKS.into());
        }
    }
}

fn marks(iterations: &[Iteration]) -> Vec<Mark<'_>> {
    let mut marks = Vec::new();
    let mut current = iterations.first().map_or(0.0, |first| first.estimate);
    for tried in iterations.iter().filter(|it| it.status.is_some()) {
        // A race's own score is of cases picked for being hard, so a dropped edit is drawn on the
        // line, less any clear harm.
        let mut score = current;
        if tried.is_kept() {
            score = tried.estimate;
        } else if tried.is_harmful {
            score += tried.posterior.mean;
        }
        current = tried.estimate;
        marks.push(Mark {
            number: tried.number,
            status: tried.status_name(),
            hypothesis: &tried.hypothesis,
            x: 100.0 * (tried.number as f64 + 0.5) / iterations.len() as f64,
            y: 100.0 - score.clamp(0.0, 100.0),
            line: 100.0 - current,
        });
    }
    marks
}
