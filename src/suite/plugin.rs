//! A Claude Code plugin keeps one folder of cases for all its skills. This says whose each case is.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use fancy_regex::Regex;
use serde_json::{Value, json};

use super::loose::as_list;
use super::plugin_case::{self, PluginCase};
use crate::formats::json::plain;
use crate::skill::find;
use crate::skill::tree::{Node, Tree, normalize, resolve};
use crate::text;

const MANIFEST: &str = ".claude-plugin/plugin.json";
/// The manifest may name skills as deep as `skills/group/name`.
const MAX_LEVELS_UP: usize = 3;

/// A plugin, as one of its skills sees it.
pub struct Plugin {
    /// The real path of its folder of cases.
    pub evals: PathBuf,
    name: String,
    skill: String,
    other_skills: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Owner {
    ThisSkill,
    OtherSkill,
    Unknown,
}

impl Plugin {
    /// The plugin that the skill in the real folder `dir` belongs to, if it has any cases.
    pub fn around(tree: &dyn Tree, dir: &Path) -> Result<Option<Self>> {
        for root in dir.ancestors().take(MAX_LEVELS_UP + 1) {
            if let Some(manifest) = manifest_in(tree, root)? {
                return Self::at(tree, root, &manifest, dir);
            }
        }
        Ok(None)
    }

    fn at(tree: &dyn Tree, root: &Path, manifest: &Value, dir: &Path) -> Result<Option<Self>> {
        let stated = paths_in(&manifest["experimental"]["evals"]).next();
        let evals = root.join(stated.unwrap_or(Path::new("evals")));
        if plugin_case::folders_in(tree, &evals)?.is_empty() {
            return Ok(None);
        }
        let mut skills = skills_of(tree, root, manifest)?;
        if !skills.iter().any(|skill| skill == dir) {
            return Ok(None);
        }
        skills.retain(|skill| skill != dir);
        Ok(Some(Self {
            evals: resolve(tree, &evals)?.real,
            name: manifest["name"].as_str().map_or(name_of(root), Into::into),
            skill: name_of(dir),
            other_skills: skills.iter().map(|skill| name_of(skill)).collect(),
        }))
    }

    pub fn has_cases_for_the_skill(&self, tree: &dyn Tree) -> Result<bool> {
        for name in plugin_case::folders_in(tree, &self.evals)? {
            // One that cannot be read may be the skill's, and reading the suite will say why.
            let Ok(case) = PluginCase::read(tree, &self.evals, &name) else {
                return Ok(true);
            };
            if self.owner_of(&case) == Owner::ThisSkill {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a skill with no suite, whose author may well think that the plugin's cases are one.
    pub fn why_no_case_fits(&self) -> String {
        format!(
            "the plugin has several skills, and none of its cases names `{0}`; give those that \
             test it `tags: [{0}]`, or run them all with --suite {1}",
            self.skill,
            text::shell_path(&self.evals)
        )
    }

    pub fn owner_of(&self, case: &PluginCase) -> Owner {
        if self.other_skills.is_empty() {
            return Owner::ThisSkill;
        }
        let clues = Clues::in_case(case);
        let is_named = |skill: &String| clues.point_at(&self.name, skill);
        if is_named(&self.skill) {
            Owner::ThisSkill
        } else if self.other_skills.iter().any(is_named) {
            Owner::OtherSkill
        } else {
            Owner::Unknown
        }
    }
}

/// What in a case may say which skill it tests.
struct Clues {
    /// Its tags, its folders, and the slash command with which its prompt starts.
    names: Vec<String>,
    /// What its graders expect in a call of the `Skill` tool.
    calls: Vec<Regex>,
}

impl Clues {
    fn in_case(case: &PluginCase) -> Self {
        let mut names: Vec<String> = as_list(case.setting("tags")).iter().map(plain).collect();
        names.extend(case.name.split('/').map(str::to_owned));
        let first_word = case.prompt.split_whitespace().next().unwrap_or_default();
        names.extend(first_word.strip_prefix('/').map(str::to_owned));
        let graders = case
            .graders
            .iter()
            .filter(|it| plugin_case::expects_a_skill(it));
        let patterns = graders.filter_map(|grader| grader["input_match"].as_str());
        let calls = patterns.flat_map(Regex::new).collect();
        Self { names, calls }
    }

    fn point_at(&self, plugin: &str, skill: &str) -> bool {
        let spellings = [skill.to_owned(), format!("{plugin}:{skill}")];
        spellings.iter().any(|name| {
            let call = json!({"skill": name}).to_string();
            let expects = |pattern: &Regex| pattern.is_match(call.as_str()).unwrap_or(false);
            self.names.contains(name) || self.calls.iter().any(expects)
        })
    }
}

fn manifest_in(tree: &dyn Tree, root: &Path) -> Result<Option<Value>> {
    let file = root.join(MANIFEST);
    let Some(source) = plugin_case::read_text(tree, &file)? else {
        return Ok(None);
    };
    let manifest = serde_json::from_str(&source);
    let manifest = manifest.with_context(|| format!("{} is not valid JSON", file.display()))?;
    Ok(Some(manifest))
}

/// The real folders of the skills in `skills/`, and in or under the paths that the manifest adds.
fn skills_of(tree: &dyn Tree, root: &Path, manifest: &Value) -> Result<Vec<PathBuf>> {
    let mut candidates = vec![root.to_owned()];
    for shelf in paths_in(&manifest["skills"]).chain([Path::new("skills")]) {
        let shelf = normalize(&root.join(shelf));
        let names = names_in(tree, &shelf)?;
        candidates.extend(names.iter().map(|name| shelf.join(name)));
        candidates.push(shelf);
    }
    let mut skills = Vec::new();
    for folder in candidates {
        if names_in(tree, &folder)?
            .iter()
            .any(|name| find::is_skill_name(name))
        {
            skills.push(resolve(tree, &folder)?.real);
        }
    }
    Ok(skills)
}

fn names_in(tree: &dyn Tree, folder: &Path) -> Result<Vec<std::ffi::OsString>> {
    let folder = resolve(tree, folder)?;
    match folder.node {
        Some(Node::Folder) => tree.names(&folder.real),
        _ => Ok(Vec::new()),
    }
}

/// A path or a list of them. Like Claude Code, it passes over any that leads out of the plugin.
fn paths_in(value: &Value) -> impl Iterator<Item = &Path> {
    let paths = as_list(value)
        .iter()
        .filter_map(Value::as_str)
        .map(Path::new);
    paths.filter(|path| {
        let mut parts = path.components();
        parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    })
}

fn name_of(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
