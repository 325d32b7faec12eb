//! Tries a merged skill in a scratch folder: its links must work, and it must hold every parent's
//! score.

use anyhow::Result;

use super::doubt::{Doubt, doubt};
use crate::eval::{Evaluator, Lab, Measurement, Version};
use crate::file_io;
use crate::library::curate::folder;
use crate::model::budget::Account;
use crate::skill::{Skill, links};
use crate::stats::{Paired, Tally};

const MAX_CASES: usize = 100;
const REPEATS: usize = 3;
/// A merge holds a score if no case got worse, or if the interval rules out a loss this large.
const MAX_LOSS: f64 = 5.0;

/// The merged skill on one parent's suite.
struct ParentTest {
    against_parent: Paired,
    holds_score: bool,
    /// Whether the suite can tell the parent from no skill at all.
    is_telling: bool,
}

/// Returns each parent's score before and after, in words.
pub async fn prove(
    lab: &Lab,
    account: &Account,
    parents: &[&Skill],
    name: &str,
    text: &str,
) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join(name).join("SKILL.md");
    file_io::write_file(&file, text)?;
    let merged = Skill::load(&file)?;
    for parent in parents {
        folder::carry_over(&parent.dir, &merged.dir).map_err(Doubt::from_error)?;
    }
    ensure_links_work(&merged)?;
    ensure_nothing_is_lost(parents, &merged)?;

    let mut scores = Vec::new();
    for parent in parents {
        let test = test_on_suite_of(parent, &merged, lab, account).await?;
        let Paired { before, after, .. } = test.against_parent;
        scores.push(format!("{} {before:.0} to {after:.0}", parent.name));
        if !test.is_telling {
            return doubt(format!(
                "the suite of {} passes as well with no skill, so it cannot vouch for a merge",
                parent.name
            ));
        }
        if !test.holds_score {
            let scores = scores.join(", ");
            return doubt(format!("it is not shown to hold its score ({scores})"));
        }
    }
    Ok(scores.join(", "))
}

async fn test_on_suite_of(
    parent: &Skill,
    merged: &Skill,
    lab: &Lab,
    account: &Account,
) -> Result<ParentTest> {
    let evaluator = Evaluator::of(lab, parent.clone()).map_err(Doubt::from_error)?;
    let repeats = if evaluator.repeats_differ() {
        REPEATS
    } else {
        1
    };
    let measurement = Measurement {
        stage: "merge test",
        versions: &[
            &evaluator.version("parent", &parent.text),
            &evaluator.version_on_disk("merged", merged)?,
            &Version::none(),
        ],
        cases: &evaluator.sample(MAX_CASES),
        repeats: 0..repeats,
    };
    let measured = evaluator.measure(lab, account, &measurement, |_| {}).await;
    let scores = measured.trusted()?;
    let before = &scores[0];
    let after = &scores[1];
    let without_skill = &scores[2];

    let against_parent = evaluator.paired(before, after).unwrap_or_default();
    let mut cases = before.grid.iter().zip(&after.grid);
    let is_none_worse = cases.all(|(before, after)| pass_rate(after) >= pass_rate(before));
    let worth = evaluator.paired(without_skill, before);
    Ok(ParentTest {
        against_parent,
        holds_score: is_none_worse || against_parent.gain.low > -MAX_LOSS,
        is_telling: worth.is_some_and(|worth| worth.gain.value > MAX_LOSS),
    })
}

/// An error counts as a failure, so that one which only the merged skill has counts against it.
fn pass_rate(case: &[Tally]) -> f64 {
    let tally: Tally = case.iter().copied().sum();
    tally.passed as f64 / tally.runs().max(1) as f64
}

fn ensure_links_work(merged: &Skill) -> Result<()> {
    for link in links::links(merged.document().body) {
        if link.is_explicit && !merged.dir.join(&link.path).exists() {
            return doubt(format!("its link to {} would be dead", link.path));
        }
    }
    for entry in folder::entries(&merged.dir).flatten() {
        if entry.path_is_symlink() && !entry.path().exists() {
            let name = entry.file_name().display();
            return doubt(format!("the link {name} would not work in the new folder"));
        }
    }
    Ok(())
}

/// Every file that a parent linked to must still be linked, and none may rely on a parent's folder.
fn ensure_nothing_is_lost(parents: &[&Skill], merged: &Skill) -> Result<()> {
    let texts = folder::texts(&merged.dir);
    for parent in parents {
        let name = &parent.name;
        let old_folder = format!("/{name}/");
        if *name != merged.name && texts.iter().any(|text| text.contains(&old_folder)) {
            return doubt(format!("its files have a path through the folder {name}"));
        }
        for link in links::links(parent.document().body) {
            let path = &link.path;
            let is_named = merged.text.contains(path.trim_start_matches("./"));
            let still_works = is_named && merged.dir.join(path).exists();
            if parent.dir.join(path).exists() && !still_works {
                return doubt(format!("it would lose the link to {path}"));
            }
        }
    }
    Ok(())
}
