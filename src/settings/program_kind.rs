//! Which model names stand for a program, and not for a server.

/// What stands before the colon in a program's name.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ProgramKind {
    ClaudeCode,
    Codex,
    Command,
}

impl ProgramKind {
    pub fn of(model_name: &str) -> Option<Self> {
        model_name.split(':').next()?.parse().ok()
    }

    /// Claude Code and Codex find and choose skills by themselves.
    pub fn is_agent(self) -> bool {
        self != Self::Command
    }
}

/// Whether this model is a program that gets a folder to work in: an agent, or a `command:`.
pub fn is_program(model_name: &str) -> bool {
    ProgramKind::of(model_name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_word_before_the_colon_makes_a_program() {
        assert!(is_program("claude-code:") && is_program("codex"));
        assert_eq!(
            ProgramKind::of("command:codex a:b"),
            Some(ProgramKind::Command)
        );
        assert!(!is_program("openai:codex") && !is_program("codex-proxy:small"));
    }
}
