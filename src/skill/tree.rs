//! Files, folders and links, wherever they are kept. The disk and a git revision are read through
//! the same code, so that two versions of a skill differ only where their files do.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

/// As in Linux. A longer chain is taken for a circle.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    File { is_executable: bool },
    Folder,
    Link(PathBuf),
}

/// Every path is absolute, and has no link before its last part.
pub trait Tree {
    /// `None` if nothing is there.
    fn node(&self, path: &Path) -> Result<Option<Node>>;

    fn names(&self, folder: &Path) -> Result<Vec<OsString>>;

    fn size(&self, file: &Path) -> Result<u64>;

    fn read(&self, file: &Path) -> Result<Vec<u8>>;

    /// Whether git is told to leave it out, which is how people mark what is private.
    fn is_ignored(&self, path: &Path) -> Result<bool>;
}

/// Where a path leads.
pub struct Resolved {
    pub real: PathBuf,
    /// Never a link. `None` if the path leads nowhere.
    pub node: Option<Node>,
    /// The links that were followed on the way.
    pub links: Vec<PathBuf>,
}

/// Follows every link in an absolute path, as the operating system would.
pub fn resolve(tree: &dyn Tree, path: &Path) -> Result<Resolved> {
    let mut resolved = Resolved {
        real: PathBuf::from("/"),
        node: Some(Node::Folder),
        links: Vec::new(),
    };
    let mut remaining = parts_in_reverse(path);
    while let Some(part) = remaining.pop() {
        if part == ".." {
            resolved.real.pop();
            continue;
        }
        resolved.real.push(&part);
        if resolved.node != Some(Node::Folder) {
            resolved.node = None;
            continue;
        }
        resolved.node = tree.node(&resolved.real)?;
        let Some(Node::Link(target)) = resolved.node.clone() else {
            continue;
        };
        resolved.links.push(resolved.real.clone());
        resolved.real.pop();
        resolved.node = (resolved.links.len() <= MAX_LINKS).then_some(Node::Folder);
        remaining.extend(parts_in_reverse(&target));
    }
    Ok(resolved)
}

fn parts_in_reverse(path: &Path) -> Vec<OsString> {
    path.components()
        .filter(|part| *part != Component::CurDir)
        .map(|part| part.as_os_str().to_owned())
        .rev()
        .collect()
}

/// The path without `.`, and with `..` only at its start. Links are not looked at.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => {
                normal.pop();
            }
            _ => normal.push(part),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::workspace::Disk;

    #[test]
    fn links_resolve_as_the_system_resolves_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        crate::file_io::write_file(&root.join("v1/deep/rules.md"), "rules").unwrap();
        symlink("v1/deep", root.join("current")).unwrap();
        symlink(root.join("current"), root.join("absolute")).unwrap();
        symlink("circle", root.join("circle")).unwrap();
        let disk = Disk::around(&root.join("SKILL.md"));
        for name in [
            "current/rules.md",
            "absolute/rules.md",
            "current/../deep/./rules.md",
            "current/rules.md/more",
            "missing/../current",
            "circle",
        ] {
            let resolved = resolve(&disk, &root.join(name)).unwrap();
            let found = resolved.node.map(|_| resolved.real);
            assert_eq!(found, root.join(name).canonicalize().ok(), "{name}");
        }
    }

    #[test]
    fn only_leading_parents_stay() {
        assert_eq!(normalize(Path::new("./a/../../b/./c")), Path::new("../b/c"));
    }
}
