//! `init`: a first suite, or more cases for a thin one. It only ever creates files or adds to
//! their end.

mod cases;
mod checks;
mod drafter;
mod saving;

use anyhow::{Result, bail};
use serde_json::{Value, json};

pub use saving::Drafted;

use crate::eval::Lab;
use crate::settings::Overrides;
use crate::skill::Skill;
use crate::suite::{SUITE_FILE, Suite};
use crate::text;
use drafter::Drafter;

const FIRST_CASES: usize = 40;
const MARK: &str =
    "# Model-written. Read it, and correct or delete what is wrong, before you trust a score.\n";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SuiteTemplate {
    Text,
    Code,
    Visual,
}

pub fn from_template(
    skill: &Skill,
    template: SuiteTemplate,
    overrides: &Overrides,
) -> Result<Drafted> {
    ensure_no_suite(skill)?;
    let text = match template {
        SuiteTemplate::Text => include_str!("../../evals/templates/text.toml"),
        SuiteTemplate::Code => include_str!("../../evals/templates/code.toml"),
        SuiteTemplate::Visual => include_str!("../../evals/templates/visual.toml"),
    };
    saving::save(skill, text, overrides, 0.0)
}

/// Has a model draft checks, and then cases for them.
pub async fn first_suite(lab: &Lab, skill: &Skill, overrides: &Overrides) -> Result<Drafted> {
    ensure_no_suite(skill)?;
    let drafter = Drafter::start(lab, skill)?;
    let checks = checks::draft(&drafter).await?;
    let cases = cases::draft(&drafter, Vec::new(), &checks, FIRST_CASES).await?;
    drafter.finish()?;
    let text = format!(
        "{MARK}\n{}\n{}",
        tables("check", &checks)?,
        tables("case", &cases)?
    );
    saving::save(skill, &text, overrides, lab.budget.spent_usd())
}

/// Has a model draft `count` more cases for the skill's suite.
pub async fn more_cases(
    lab: &Lab,
    skill: &Skill,
    count: usize,
    overrides: &Overrides,
) -> Result<Drafted> {
    let suite = Suite::of(skill)?;
    let drafter = Drafter::start(lab, skill)?;
    let mut opening = String::new();
    let mut checks = Vec::new();
    if suite.path.ends_with(SUITE_FILE) {
        checks.extend(suite.checks.iter().map(|check| check.spec.stated()));
    } else {
        // Another tool's file stays as it is, and a new `suite.toml` includes it.
        opening = format!("cases = {}\n", Value::from(path_from_evals(&suite, skill)));
    }
    let cases = cases::draft(&drafter, suite.cases, &checks, count).await?;
    drafter.finish()?;
    let text = format!("{opening}\n{MARK}{}", tables("case", &cases)?);
    saving::save(skill, &text, overrides, lab.budget.spent_usd())
}

fn ensure_no_suite(skill: &Skill) -> Result<()> {
    if let Some(path) = Suite::locate(skill) {
        bail!(
            "{} exists, and init never overwrites. \
             To add cases to it, run `skillrace init {} --add 40`",
            path.display(),
            text::shell_path(&skill.dir)
        );
    }
    Ok(())
}

/// A suite lies in `evals/`, beside it, or further up in the skill's plugin.
fn path_from_evals(suite: &Suite, skill: &Skill) -> String {
    let evals = skill.dir.join("evals");
    for (levels, folder) in evals.ancestors().enumerate() {
        if let Ok(inside) = suite.path.strip_prefix(folder) {
            let up = if levels == 0 {
                "./".into()
            } else {
                "../".repeat(levels)
            };
            return format!("{up}{}", inside.display());
        }
    }
    suite.path.display().to_string()
}

/// Each item as a `[[name]]` of TOML.
fn tables(name: &str, items: &[Value]) -> Result<String> {
    Ok(toml::to_string(&json!({name: items}))?)
}
