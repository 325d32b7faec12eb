//! Queries that should, or should not, make an agent load a skill.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::formats;
use crate::skill::Skill;

const FILES: [&str; 3] = [
    "evals/trigger-evals.json",
    "evals/trigger-eval.json",
    "evals/eval_queries.json",
];

#[derive(Clone, Debug, Deserialize)]
pub struct Query {
    pub query: String,
    pub should_trigger: bool,
}

pub fn locate(skill: &Skill) -> Result<PathBuf> {
    FILES.iter().map(|file| skill.dir.join(file)).find(|file| file.exists()).with_context(|| {
        let file = skill.dir.join(FILES[0]);
        format!(r#"{} does not exist; write it as [{{"query": "...", "should_trigger": true}}, ...]"#, file.display())
    })
}

pub fn read(path: &Path) -> Result<Vec<Query>> {
    let queries: Vec<Query> = formats::json::read(path, 16)?;
    ensure!(
        !queries.is_empty(),
        "{} has no queries; add some that should trigger the skill and some that should not",
        path.display()
    );
    Ok(queries)
}
