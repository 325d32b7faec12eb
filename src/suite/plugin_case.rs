//! The case folders of `claude plugin eval`, read from the disk or from a revision.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::loose::as_list;
use crate::file_io::{self, MEGABYTE};
use crate::formats;
use crate::formats::json::plain;
use crate::skill::Document;
use crate::skill::tree::{Node, Tree, resolve};

/// A folder with either of these is a case.
const CASE_FILES: [&str; 2] = ["prompt.md", "case.yaml"];
const NEVER_ENTERED: [&str; 4] = ["results", "node_modules", ".git", ".claude"];
const MAX_FILE_MB: u64 = 4;

pub struct PluginCase {
    /// Its folder's path from the suite's.
    pub name: String,
    pub prompt: String,
    /// Those in `case.yaml`, then those that have a file of their own.
    pub graders: Vec<Value>,
    frontmatter: Value,
    yaml: Value,
}

/// A prompt or a grader.
#[derive(Default)]
struct MarkdownFile {
    frontmatter: Value,
    body: String,
}

/// The cases' folders, as sorted paths from `evals`. They may lie in groups.
pub fn folders_in(tree: &dyn Tree, evals: &Path) -> Result<Vec<PathBuf>> {
    let evals = resolve(tree, evals)?;
    let mut cases = Vec::new();
    let mut groups = Vec::new();
    if evals.node == Some(Node::Folder) {
        groups.push(PathBuf::new());
    }
    while let Some(group) = groups.pop() {
        for name in tree.names(&evals.real.join(&group))? {
            let folder = group.join(&name);
            let path = evals.real.join(&folder);
            let is_closed = NEVER_ENTERED.iter().any(|closed| name == *closed);
            if is_case(tree, &path)? {
                cases.push(folder);
            } else if !is_closed && tree.node(&path)? == Some(Node::Folder) {
                groups.push(folder);
            }
        }
    }
    cases.sort();
    Ok(cases)
}

fn is_case(tree: &dyn Tree, folder: &Path) -> Result<bool> {
    for name in CASE_FILES {
        if resolve(tree, &folder.join(name))?.node.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the grader asks that a skill be loaded.
pub fn expects_a_skill(grader: &Value) -> bool {
    grader["tool"] == "Skill" && grader["max"] != 0
}

impl PluginCase {
    pub fn read(tree: &dyn Tree, evals: &Path, name: &Path) -> Result<Self> {
        let folder = evals.join(name);
        let yaml = read_yaml(tree, &folder.join("case.yaml"))?;
        let prompt = read_markdown(tree, &folder.join("prompt.md"))?;
        let mut graders = as_list(&yaml["graders"]).to_vec();
        graders.extend(graders_in(tree, &folder.join("graders"))?);
        Ok(Self {
            name: name.to_string_lossy().into_owned(),
            prompt: if prompt.body.is_empty() {
                plain(&yaml["execution"]["prompt"])
            } else {
                prompt.body
            },
            graders,
            frontmatter: prompt.frontmatter,
            yaml,
        })
    }

    /// Null if it is set in none of the places where it may stand.
    pub fn setting(&self, name: &str) -> &Value {
        let yaml = &self.yaml;
        let places = [
            &self.frontmatter,
            yaml,
            &yaml["execution"],
            &yaml["context"],
        ];
        let found = places.into_iter().find_map(|place| place.get(name));
        found.unwrap_or(&Value::Null)
    }
}

fn graders_in(tree: &dyn Tree, folder: &Path) -> Result<Vec<Value>> {
    let folder = resolve(tree, folder)?;
    if folder.node != Some(Node::Folder) {
        return Ok(Vec::new());
    }
    let mut names = tree.names(&folder.real)?;
    names.sort();
    let mut graders = Vec::new();
    for file in names.iter().map(|name| folder.real.join(name)) {
        if file.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let markdown = read_markdown(tree, &file)?;
        if markdown.is_a_note() {
            continue;
        }
        let mut grader = markdown.frontmatter;
        grader["name"] = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        grader["body"] = markdown.body.into();
        graders.push(grader);
    }
    Ok(graders)
}

impl MarkdownFile {
    /// Such as a README. An empty file, or a `type:` in the text, is more likely a damaged grader.
    fn is_a_note(&self) -> bool {
        let has_no_fields = self.frontmatter.as_object().is_some_and(|it| it.is_empty());
        has_no_fields && !self.body.is_empty() && !self.body.contains("type:")
    }
}

fn read_markdown(tree: &dyn Tree, file: &Path) -> Result<MarkdownFile> {
    let Some(source) = read_text(tree, file)? else {
        return Ok(MarkdownFile::default());
    };
    let document = Document::split(&source);
    ensure!(
        !document.is_unclosed(),
        "{}: its frontmatter has no closing `---`",
        file.display()
    );
    let fields = document
        .strict_fields()
        .map_err(|error| anyhow!("{}: {error}", file.display()))?;
    Ok(MarkdownFile {
        frontmatter: fields.into(),
        body: document.body.trim().to_owned(),
    })
}

fn read_yaml(tree: &dyn Tree, file: &Path) -> Result<Value> {
    let Some(source) = read_text(tree, file)? else {
        return Ok(Value::Null);
    };
    formats::yaml::parse(&source).map_err(|error| anyhow!("{}: {error}", file.display()))
}

/// `None` if there is no such file.
pub fn read_text(tree: &dyn Tree, file: &Path) -> Result<Option<String>> {
    let found = resolve(tree, file)?;
    if found.node.is_none() {
        return Ok(None);
    }
    ensure!(
        tree.size(&found.real)? <= MAX_FILE_MB * MEGABYTE,
        "{} is larger than the limit of {MAX_FILE_MB} MB",
        file.display()
    );
    let text = file_io::decode(&tree.read(&found.real)?);
    let text =
        text.map_err(|line| anyhow!("{}:{line}: this is not UTF-8; save it so", file.display()))?;
    Ok(Some(text))
}
