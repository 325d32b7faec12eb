//! The fresh folder in which a program runs one case.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::file_io;
use crate::file_io::MEGABYTE;
use crate::model::{File, Installed, Request};

const MAX_WRITTEN_BYTES: u64 = 20 * MEGABYTE;
const MAX_WRITTEN_FILES: usize = 500;
/// Files here would set an agent up, hooks and all, and a suite may come from anyone.
const AGENT_SETTINGS: [&str; 5] = [".claude", ".codex", ".agents", ".mcp.json", ".git"];
const BY_PRODUCTS: [&str; 3] = ["node_modules", "__pycache__", ".venv"];

pub struct Folder {
    /// Holds the working folder, and beside it what the program is given but should not come across.
    root: TempDir,
    pub work: PathBuf,
    pub skills: Vec<PathBuf>,
    pub images: Vec<PathBuf>,
    given: HashMap<String, Vec<u8>>,
}

impl Folder {
    pub fn prepare(request: &Request, skills_at: &str) -> Result<Self> {
        let root = tempfile::Builder::new().prefix("skillrace-").tempdir()?;
        let work = root.path().canonicalize()?.join("work");
        // Agents look upward for skills and instructions until they reach a repository's root.
        git2::Repository::init_opts(
            &work,
            git2::RepositoryInitOptions::new().external_template(false),
        )?;
        let mut folder = Self {
            root,
            work,
            skills: Vec::new(),
            images: Vec::new(),
            given: HashMap::new(),
        };
        for skill in request.task.iter().flat_map(|task| &task.skills) {
            folder.skills.push(install(
                skill,
                folder.work.join(skills_at).join(&skill.name),
            )?);
        }
        for file in request.task.iter().flat_map(|task| &task.files) {
            let name = file.name.trim_start_matches("./");
            ensure!(
                !AGENT_SETTINGS
                    .iter()
                    .any(|own| Path::new(&name.to_lowercase()).starts_with(own)),
                "a case cannot bring the file `{name}`, which would configure the agent"
            );
            file_io::write_file(&folder.work.join(name), &file.bytes)?;
            folder.given.insert(name.to_owned(), file.bytes.clone());
        }
        for (number, image) in request
            .images
            .iter()
            .enumerate()
            .filter(|_| request.task.is_none())
        {
            let extension = if image.image_type() == Some("image/png") {
                "png"
            } else {
                "jpg"
            };
            folder
                .images
                .push(folder.set_aside(&format!("image-{number}.{extension}"), &image.bytes)?);
        }
        Ok(folder)
    }

    /// Writes a file outside the working folder.
    pub fn set_aside(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.root.path().join(name);
        file_io::write_file(&path, contents).map(|()| path)
    }

    /// The new and changed files. Links are not followed, and files past the limits keep only their names.
    pub fn written(&self) -> Vec<File> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            !AGENT_SETTINGS
                .iter()
                .chain(&BY_PRODUCTS)
                .any(|name| entry.file_name() == *name)
        };
        let entries = WalkDir::new(&self.work)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted)
            .flatten();
        let mut room = MAX_WRITTEN_BYTES;
        let read = |entry: walkdir::DirEntry| {
            let (name, size) = (
                entry
                    .path()
                    .strip_prefix(&self.work)
                    .ok()?
                    .to_string_lossy()
                    .into_owned(),
                entry.metadata().ok()?.len(),
            );
            let bytes = if size <= room {
                fs::read(entry.path()).ok()?
            } else {
                Vec::new()
            };
            let file = (self.given.get(&name) != Some(&bytes)).then_some(File { name, bytes })?;
            room = room.saturating_sub(file.bytes.len() as u64);
            Some(file)
        };
        entries
            .filter(|entry| entry.file_type().is_file())
            .filter_map(read)
            .take(MAX_WRITTEN_FILES)
            .collect()
    }
}

fn install(skill: &Installed, target: PathBuf) -> Result<PathBuf> {
    for (name, blob) in &skill.snapshot.files {
        blob.write_to(&target.join(name))?;
    }
    file_io::write_file(&target.join("SKILL.md"), &*skill.text)?;
    Ok(target)
}
