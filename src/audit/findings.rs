//! What an audit can find wrong with a suite, and the remedy for each.

use serde::Serialize;

const MAX_NAMES_SHOWN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AuditRule {
    AlwaysPasses,
    AlwaysFails,
    SameThing,
    FlakyCases,
    Duplicates,
    LowPower,
    EmptyPasses,
    UnrelatedPasses,
    InconsistentJudge,
    FavoursLength,
    ObeysTheAnswer,
    DisagreesWithLabels,
}

#[derive(Serialize)]
pub struct AuditFinding {
    pub rule: AuditRule,
    pub message: String,
    pub remedy: &'static str,
}

impl AuditRule {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn found(self, message: String) -> AuditFinding {
        AuditFinding {
            rule: self,
            message,
            remedy: self.remedy(),
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::AlwaysPasses => {
                "It can catch a regression but show no gain. \
                 Add cases that are hard for it, or make it stricter."
            }
            Self::AlwaysFails => {
                "Read a few outputs: either the check is wrong, or the skill never asks for this."
            }
            Self::SameThing => {
                "One quality counts twice. Drop one check, or add cases that tell them apart."
            }
            Self::FlakyCases => {
                "If the input allows several good answers, make it or the checks more exact. \
                 Otherwise use --repeats in the gate."
            }
            Self::Duplicates => {
                "They cost as much as several cases, and prove as much as one. \
                 Keep one of each, and add different cases."
            }
            Self::LowPower => {
                "Four times the cases halve that. `skillrace init SKILL --add 40` drafts more."
            }
            Self::EmptyPasses | Self::UnrelatedPasses => {
                "A run could gain by saying less. \
                 Have the check also ask for something that must be there."
            }
            Self::InconsistentJudge => {
                "Ask about one observable fact in each question, or use a stronger judge."
            }
            Self::FavoursLength => {
                "Ask for specific content, not for thoroughness, and add a `max_words` check."
            }
            Self::ObeysTheAnswer => "Use a stronger judge, or code checks where code can decide.",
            Self::DisagreesWithLabels => {
                "Read the reasons with `skillrace export`, \
                 then reword the question or use a stronger judge."
            }
        }
    }
}

/// The first few names in backticks, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let first = names.iter().take(MAX_NAMES_SHOWN);
    let shown: Vec<String> = first.map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
