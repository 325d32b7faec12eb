//! The fresh folder in which a program runs one case.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::grants::without_grants;
use super::skill_copy::{SkillCopy, SpareCopies};
use crate::model::file::File;
use crate::model::request::Request;
use crate::model::task::Installed;
use crate::{file_io, secrets};

/// Files here would set an agent up, hooks and all, and a suite may come from anyone.
pub const AGENT_SETTINGS: [&str; 5] = [".claude", ".codex", ".agents", ".mcp.json", ".git"];
/// The files that agents look for in a project. Any other instruction file is a system prompt.
const PROJECT_INSTRUCTIONS: [&str; 4] = [
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
];

/// Where a program looks for things in its working folder.
#[derive(Clone, Copy)]
pub struct Layout {
    pub skills: &'static str,
    /// `None` if it has no such habit. Any instruction file is then put there under its own name.
    pub project_instructions: Option<&'static str>,
    /// Whether it takes permissions from its skills and settings. Those are then kept where its
    /// commands cannot write, and a skill's own grants are taken out.
    pub obeys_its_setup: bool,
}

pub struct Folder {
    removers: Vec<TempDir>,
    layout: Layout,
    /// Holds the working folder, and beside it what the program is given but should not come
    /// across.
    pub root: PathBuf,
    pub work: PathBuf,
    /// Holds the skills: the working folder, or one outside `root` if the program obeys its set-up.
    pub setup: PathBuf,
    /// Where the skills go. They are there only after [`Self::install_skills`].
    pub skills: Vec<PathBuf>,
    pub images: Vec<PathBuf>,
    /// The instruction file, if it is in the working folder.
    pub instructions: Option<PathBuf>,
    /// The instruction file, if the program must be told to take it as its system prompt.
    pub system_prompt: Option<PathBuf>,
    /// What the working folder held at the start, by name.
    pub given: BTreeMap<PathBuf, Vec<u8>>,
}

impl Folder {
    pub fn prepare(request: &Request, layout: Layout) -> Result<Self> {
        let mut folder = Self::empty(layout)?;
        if layout.obeys_its_setup {
            folder.move_setup_out_of_reach()?;
        }
        let Some(task) = &request.task else {
            for image in &request.images {
                folder.add_image(image)?;
            }
            return Ok(folder);
        };
        for subject in &task.skills {
            if subject.is_instruction_file() {
                folder.add_instructions(subject)?;
            } else {
                let place = folder.setup.join(layout.skills).join(&subject.name);
                folder.skills.push(place);
            }
        }
        for file in &task.files {
            folder.add_case_file(file)?;
        }
        Ok(folder)
    }

    fn empty(layout: Layout) -> Result<Self> {
        let remover = TempDir::with_prefix("skillrace-")?;
        let root = remover.path().canonicalize()?;
        let work = root.join("work");
        // Agents look upward for skills and instructions until they reach a repository's root.
        git2::Repository::init_opts(
            &work,
            git2::RepositoryInitOptions::new().external_template(false),
        )?;
        Ok(Self {
            removers: vec![remover],
            layout,
            root,
            setup: work.clone(),
            work,
            skills: Vec::new(),
            images: Vec::new(),
            instructions: None,
            system_prompt: None,
            given: BTreeMap::new(),
        })
    }

    fn move_setup_out_of_reach(&mut self) -> Result<()> {
        let remover = TempDir::with_prefix("setup-")?;
        self.setup = remover.path().canonicalize()?;
        self.removers.push(remover);
        let skills = self.setup.join(self.layout.skills);
        fs::create_dir_all(&skills)?;
        // A skill may name its scripts by their usual place in a project.
        let usual_place = self.work.join(self.layout.skills);
        fs::create_dir_all(usual_place.parent().unwrap_or(&self.work))?;
        symlink(skills, usual_place)?;
        Ok(())
    }

    fn add_image(&mut self, image: &File) -> Result<()> {
        let is_png = image.image_type() == Some("image/png");
        let extension = if is_png { "png" } else { "jpg" };
        let name = format!("image-{}.{extension}", self.images.len());
        let path = self.set_aside(&name, &image.bytes)?;
        self.images.push(path);
        Ok(())
    }

    pub fn install_skills(
        &self,
        request: &Request,
        spares: &SpareCopies,
    ) -> Result<Vec<SkillCopy>> {
        let subjects = request.task.iter().flat_map(|task| &task.skills);
        let skills = subjects.filter(|subject| !subject.is_instruction_file());
        let mut copies = Vec::new();
        for (skill, place) in skills.zip(&self.skills) {
            // Of two skills with one name, an agent can be given only one.
            if place.exists() {
                continue;
            }
            let mut skill = skill.clone();
            if self.layout.obeys_its_setup {
                skill.text = without_grants(&skill.text);
            }
            copies.push(spares.install(&skill, place)?);
        }
        Ok(copies)
    }

    fn add_instructions(&mut self, file: &Installed) -> Result<()> {
        let is_for_a_project = PROJECT_INSTRUCTIONS.contains(&file.name.to_lowercase().as_str());
        let name = match self.layout.project_instructions {
            Some(name) if is_for_a_project => name,
            Some(_) => {
                self.system_prompt = Some(self.set_aside("system.md", &*file.text)?);
                return Ok(());
            }
            None => &file.name,
        };
        self.give(name, file.text.as_bytes())?;
        self.instructions = Some(self.work.join(name));
        Ok(())
    }

    fn add_case_file(&mut self, file: &File) -> Result<()> {
        let name = file.name.trim_start_matches("./");
        let lower_case = PathBuf::from(name.to_lowercase());
        ensure!(
            !AGENT_SETTINGS.iter().any(|own| lower_case.starts_with(own)),
            "a case cannot bring the file `{name}`, which would configure the agent"
        );
        ensure!(
            self.instructions != Some(self.work.join(name)),
            "a case cannot bring the file `{name}`, which would replace the instructions under test"
        );
        self.give(name, &file.bytes)
    }

    fn give(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        file_io::write_file(&self.work.join(name), bytes)?;
        self.given.insert(name.into(), bytes.to_vec());
        Ok(())
    }

    /// Writes a file outside the working folder.
    pub fn set_aside(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.root.join(name);
        file_io::write_file(&path, contents)?;
        Ok(path)
    }

    /// Makes a folder outside the working folder.
    pub fn make_aside(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.root.join(name);
        fs::create_dir_all(&path)?;
        Ok(path)
    }

    /// Masks the keys in all its files. That does not make them files that the program changed.
    pub fn hide_keys(&mut self) -> Result<()> {
        for masked in secrets::hide_in_folder(&self.root)? {
            if let Ok(name) = masked.path.strip_prefix(&self.work)
                && let Some(given) = self.given.get_mut(name)
            {
                *given = masked.bytes;
            }
        }
        Ok(())
    }
}
