//! Programs as models: Claude Code, Codex, or any command. Each call gets a fresh folder.

mod backend;
mod changes;
mod claude;
mod claude_events;
mod claude_login;
mod claude_plan;
mod claude_shell;
mod codex;
mod codex_config;
mod codex_credits;
mod codex_events;
mod codex_home;
mod command;
mod confinement;
mod events;
mod folder;
mod grants;
mod limits;
mod meter;
mod program;
mod skill_copy;

pub use backend::ProgramBackend;
