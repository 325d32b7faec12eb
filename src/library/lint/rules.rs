//! Every rule, with its usual severity and its meaning.

use anyhow::{Context, Result};
use serde::Serialize;
use strum::{Display, EnumIter, EnumMessage, EnumString, VariantNames};

#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// Each variant's comment is shown to users as the rule's meaning.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Display,
    EnumIter,
    EnumMessage,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LintRule {
    /// The file cannot be read: a dead link, a closed folder, or text that is not UTF-8
    Unreadable,
    /// The file does not start with a closed block of frontmatter
    FrontmatterMissing,
    /// YAML rejects the frontmatter
    YamlInvalid,
    /// YAML drops the end of an unquoted sentence as a comment
    YamlCut,
    /// There is no `name`
    NameMissing,
    /// The name is not lower-case letters and digits, joined by single hyphens
    NameFormat,
    /// The name differs from the folder's
    NameFolder,
    /// There is no `description`
    DescriptionMissing,
    /// The name, description or `compatibility` is over its limit
    FieldLength,
    /// The name, description or `compatibility` is a list or a map
    FieldType,
    /// A file that the text sends the agent to is not there
    DeadLink,
    /// The text holds what looks like a real key
    Secret,
    /// The text holds characters that a model reads and a person cannot see
    HiddenText,
    /// The file starts with a byte order mark
    Bom,
    /// No agent defines this frontmatter key
    UnknownKey,
    /// The description holds `<` or `>`, which Anthropic's tools refuse
    DescriptionBrackets,
    /// The text names one of the skill's files in the wrong letter case
    FileCase,
    /// There are no instructions below the frontmatter
    EmptyBody,
    /// The file has over 500 lines, or 80 with `--strict`
    TooLong,
    /// It gives a command that cannot be undone, with no word of caution
    DestructiveCommand,
    /// With `--strict`: there is no `version` of the form 1.2.0
    VersionMissing,
    /// With `--strict`: one of the five required sections is missing
    SectionMissing,
    /// Its steps never say how to check the result
    NoVerification,
    /// A phrase such as `as usual` leaves the agent to guess
    VagueStep,
    /// It relies on another skill, which may not be installed
    NamesOtherSkill,
    /// The description does not say when to use the skill
    DescriptionNoTrigger,
    /// It looks like a procedure that only the user should start
    ManualProcedure,
}

impl LintRule {
    pub fn named(name: &str) -> Result<Self> {
        name.parse().ok().with_context(|| {
            let names = Self::VARIANTS.join(", ");
            format!("there is no rule `{name}`; the rules are: {names}")
        })
    }

    pub fn meaning(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// An agent's profile, or a doubtful case, may change it.
    pub fn severity(self) -> Severity {
        match self {
            Self::Unreadable
            | Self::FrontmatterMissing
            | Self::YamlInvalid
            | Self::YamlCut
            | Self::NameMissing
            | Self::NameFormat
            | Self::NameFolder
            | Self::DescriptionMissing
            | Self::FieldLength
            | Self::FieldType
            | Self::DeadLink
            | Self::Secret
            | Self::HiddenText => Severity::Error,
            Self::Bom
            | Self::UnknownKey
            | Self::DescriptionBrackets
            | Self::FileCase
            | Self::EmptyBody
            | Self::TooLong
            | Self::DestructiveCommand
            | Self::VersionMissing
            | Self::SectionMissing => Severity::Warning,
            Self::NoVerification
            | Self::VagueStep
            | Self::NamesOtherSkill
            | Self::DescriptionNoTrigger
            | Self::ManualProcedure => Severity::Note,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_lists_every_rule() {
        let manual = include_str!("../../../docs/library.md");
        for rule in LintRule::iter() {
            let row = format!("| `{rule}` | {:?} | {} |", rule.severity(), rule.meaning());
            assert!(manual.contains(&row), "{row}");
        }
    }
}
