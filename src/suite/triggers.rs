//! Queries that should, or should not, make an agent load a skill.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::formats;
use crate::skill::Skill;

const MAX_FILE_MB: u64 = 16;
const EXAMPLE: &str = r#"[{"query": "...", "should_trigger": true}, ...]"#;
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
    let mut files = FILES.iter().map(|name| skill.dir.join(name));
    files.find(|file| file.exists()).with_context(|| {
        let usual = skill.dir.join(FILES[0]);
        format!("{} does not exist; write it as {EXAMPLE}", usual.display())
    })
}

pub fn read(path: &Path) -> Result<Vec<Query>> {
    let queries: Vec<Query> = formats::json::read(path, MAX_FILE_MB)?;
    ensure!(
        !queries.is_empty(),
        "{} has no queries; add some that should trigger the skill and some that should not",
        path.display()
    );
    if let Some(at) = queries.iter().position(|it| it.query.trim().is_empty()) {
        let number = at + 1;
        bail!(
            "{}: query {number} is empty; fill it in or remove it",
            path.display()
        );
    }
    Ok(queries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_query_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"[{"query": " ", "should_trigger": true}]"#).unwrap();
        let error = read(file.path()).unwrap_err().to_string();
        assert!(error.contains("query 1 is empty"), "{error}");
    }
}
