//! Where the agents keep their files.

use std::path::PathBuf;

/// Real paths, where they exist.
pub struct Homes {
    pub user: PathBuf,
    pub claude: PathBuf,
    /// Claude Code's `.claude.json`, which lies beside its folder unless that was moved.
    pub claude_state: PathBuf,
    pub codex: PathBuf,
    pub hermes: PathBuf,
}

impl Homes {
    pub fn locate() -> Self {
        let user = real(dirs::home_dir().unwrap_or_default());
        let claude = moved_by("CLAUDE_CONFIG_DIR");
        Self {
            claude_state: claude.as_ref().unwrap_or(&user).join(".claude.json"),
            claude: claude.unwrap_or_else(|| user.join(".claude")),
            codex: moved_by("CODEX_HOME").unwrap_or_else(|| user.join(".codex")),
            hermes: moved_by("HERMES_HOME").unwrap_or_else(|| user.join(".hermes")),
            user,
        }
    }
}

fn moved_by(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(real(folder.into()))
}

/// With links resolved, or as it is if it does not exist.
pub fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
