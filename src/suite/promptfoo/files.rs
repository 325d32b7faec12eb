//! The files that a config names. A suite may come from anyone, so they must lie in its folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::GlobBuilder;
use walkdir::WalkDir;

use crate::file_io;
use crate::skill::links;

pub const FILE_PREFIX: &str = "file://";
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub struct Files {
    pub config: PathBuf,
    /// The real folder of the config.
    pub folder: PathBuf,
    /// The real path of the file under test.
    subject: Option<PathBuf>,
}

impl Files {
    pub fn around(config: &Path, subject: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            config: config.to_owned(),
            folder: file_io::real_folder_of(config)?,
            subject,
        })
    }

    /// Whether `name` is the skill itself, which may lie outside the folder: it is never read here.
    pub fn is_subject(&self, name: &str) -> bool {
        let real = self.folder.join(without_prefix(name)).canonicalize();
        real.is_ok_and(|real| Some(real) == self.subject)
    }

    /// The real path of the file `name`.
    pub fn one(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let name = name.as_ref();
        links::inside(&self.folder, name).with_context(|| self.missing(name))
    }

    /// The real paths of the files that a name or a glob, taken from `base`, stands for.
    pub fn matching(&self, base: &Path, name: &str) -> Result<Vec<PathBuf>> {
        let name = without_prefix(name);
        let missing = || self.missing(Path::new(name));
        let wildcard = name.find(WILDCARDS).filter(|_| !base.join(name).exists());
        let Some(wildcard) = wildcard else {
            let file = links::inside(&self.folder, base.join(name));
            return Ok(vec![file.with_context(missing)?]);
        };
        let end_of_folder = name[..wildcard].rfind('/').map_or(0, |slash| slash + 1);
        let (folder, glob) = name.split_at(end_of_folder);
        let folder = links::inside(&self.folder, base.join(folder)).with_context(missing)?;
        let mut files = Vec::new();
        for file in glob_in(&folder, glob).with_context(missing)? {
            files.push(self.one(file)?);
        }
        ensure!(!files.is_empty(), missing());
        Ok(files)
    }

    fn missing(&self, name: &Path) -> String {
        format!(
            "{}: there is no `{}` inside {}",
            self.config.display(),
            name.display(),
            self.folder.display()
        )
    }
}

pub fn without_prefix(name: &str) -> &str {
    name.strip_prefix(FILE_PREFIX).unwrap_or(name)
}

/// As in a shell, a wildcard passes over hidden files.
fn glob_in(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let matcher = GlobBuilder::new(glob).literal_separator(true).build()?;
    let matcher = matcher.compile_matcher();
    let mut walk = WalkDir::new(folder).min_depth(1).sort_by_file_name();
    if !glob.contains("**") {
        walk = walk.max_depth(glob.split('/').count());
    }
    let is_visible =
        |entry: &walkdir::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let path = entry?.into_path();
        if matcher.is_match(path.strip_prefix(folder)?) && path.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_finds_visible_files_and_never_leaves_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("evals/t/deep")).unwrap();
        for name in [
            "out.yaml",
            "evals/t/a.yaml",
            "evals/t/.b.yaml",
            "evals/t/deep/c.yml",
        ] {
            std::fs::write(root.join(name), "").unwrap();
        }
        let files = Files::around(&root.join("evals/config.yaml"), None).unwrap();
        let count = |glob| files.matching(&files.folder, glob).map(|found| found.len());
        assert_eq!(count("file://./t/*.yaml").unwrap(), 1);
        assert_eq!(count("**/*.{yaml,yml}").unwrap(), 2);
        assert!(count("t/*.csv").is_err());
        assert!(count("../*.yaml").is_err());
        std::os::unix::fs::symlink(root.join("out.yaml"), root.join("evals/t/link.yaml")).unwrap();
        assert!(count("t/*.yaml").is_err());
    }
}
