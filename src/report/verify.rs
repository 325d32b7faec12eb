//! The report of `verify`.

use super::numbers::{gain, pct, score};
use super::page::Page;
use crate::text::{self, plural};
use crate::verify::Verified;

const MAX_CASE_LIST_BYTES: usize = 300;

pub fn page(skills: &[Verified], unverified: &[String]) -> Page {
    let mut page = Page::default();
    let columns = ["skill", "score", "change", "real outputs", "advice", "why"];
    page.table("", columns, skills.iter().map(row));
    page.list("Remarks", skills.iter().flat_map(remarks));
    page.list("Not verified this time", unverified);
    page
}

fn row(skill: &Verified) -> [String; 6] {
    let measured = &skill.measured;
    let change = match measured.against_history {
        None => "first time".into(),
        Some(history) if measured.drift => format!("{} DRIFT", gain(history.gain)),
        Some(history) => gain(history.gain),
    };
    [
        skill.name.clone(),
        score(measured.score),
        change,
        pct(measured.real_outputs.map(|real| real.value)),
        skill.advice.recommendation.to_string(),
        skill.advice.reason.clone(),
    ]
}

fn remarks(skill: &Verified) -> Vec<String> {
    let name = &skill.name;
    let measured = &skill.measured;
    let mut remarks = Vec::new();
    if let Some(history) = measured.against_history
        && history.gain.value < 0.0
    {
        let cases = text::one_line(&measured.worse_cases.join(", "), MAX_CASE_LIST_BYTES);
        remarks.push(format!("{name}: these cases scored lower: {cases}"));
    }
    if measured.errors > 0 {
        let checks = plural(measured.errors, "check");
        remarks.push(format!("{name}: {checks} gave an error"));
    }
    if let Some(first) = measured.left_out.first() {
        let things = plural(measured.left_out.len(), "thing");
        remarks.push(format!(
            "{name}: {things} left out of the suite. The first: {first}"
        ));
    }
    remarks
}
