//! The names of what the archive adds to a skill's folder.

pub const NOTE: &str = "WHY-ARCHIVED.txt";
/// Added to each `SKILL.md`, so that agents which scan subfolders do not load it.
pub const HIDDEN: &str = "archived";
/// How the name of a merged skill's folder starts while it is being built.
pub const STAGING_PREFIX: &str = ".merging-";
