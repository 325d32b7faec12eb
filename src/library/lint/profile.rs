//! Whose rules a skill is held to: what each agent adds to the specification, or lets pass.

use clap::ValueEnum;

use super::rules::{LintRule, Severity};

/// The curator reads this key. Agents pass over it, but the specification does not allow it.
const OWN_KEY: &str = "pinned";

pub struct Profile {
    /// `None` stands for the specification's rules, with every agent's keys.
    pub agent: Option<TargetAgent>,
    pub is_strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum TargetAgent {
    /// The specification alone
    Spec,
    ClaudeCode,
    Codex,
    Hermes,
    Openclaw,
}

impl Profile {
    pub(super) fn severity_of(&self, rule: LintRule) -> Severity {
        use LintRule::*;
        use TargetAgent::*;

        match (self.agent, rule) {
            (Some(Spec), UnknownKey) => Severity::Error,
            (Some(ClaudeCode), NameMissing | NameFolder | NameFormat) => Severity::Note,
            (Some(ClaudeCode), FrontmatterMissing | DescriptionMissing | FieldLength)
            | (Some(Codex | Hermes | Openclaw), NameFolder | NameFormat) => Severity::Warning,
            _ => rule.severity(),
        }
    }

    pub(super) fn allows_key(&self, key: &str) -> bool {
        if key == OWN_KEY {
            return self.agent != Some(TargetAgent::Spec);
        }
        match self.agent {
            Some(agent) => agent.defines(key) || TargetAgent::Spec.defines(key),
            None => TargetAgent::value_variants()
                .iter()
                .any(|it| it.defines(key)),
        }
    }
}

impl TargetAgent {
    fn defines(self, key: &str) -> bool {
        let keys = match self {
            Self::Spec => "name description license compatibility metadata allowed-tools",
            Self::ClaudeCode => {
                "when_to_use argument-hint arguments disable-model-invocation user-invocable \
                 disallowed-tools model effort context agent background hooks paths shell"
            }
            Self::Codex => "",
            Self::Hermes => "version author platforms required_environment_variables prerequisites",
            Self::Openclaw => {
                "homepage user-invocable disable-model-invocation command-dispatch command-tool \
                 command-arg-mode"
            }
        };
        keys.split_whitespace().any(|known| known == key)
    }
}
