//! What makes a skill harder to follow or dearer to keep. The rules about wording know only
//! English, and skip other text.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::inspection::Inspection;
use super::rules::LintRule;
use crate::formats::json::plain;
use crate::library::mentions::mentions;
use crate::text::pattern;

const MAX_LINES: usize = 500;
const MAX_LINES_IF_STRICT: usize = 80;
const COMMON_WORDS: [&str; 6] = ["the", "and", "to", "with", "a", "of"];
/// A shorter text can be English without any of the common words.
const MIN_BYTES_FOR_COMMON_WORDS: usize = 80;
/// English has no more than one letter beyond ASCII in this many bytes.
const BYTES_A_FOREIGN_LETTER: usize = 50;

static VERIFIES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)verif|validat|\bcheck|\btest|confirm|\bensure|make sure|\breview|expected|success",
        r"|\bassert|done when|criteria|\[ \]",
    ))
});
static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m-u)^\s*\d+[.)] |^#+ +Step\b"));
static VAGUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)\b(?:as usual|the usual (?:way|steps|process)|as you normally would",
        r"|do the needful|you know what to do|as you see fit",
        r"|(?:handle|deal with) (?:it|them|this|errors?) (?:appropriately|accordingly|properly)",
        r"|whatever (?:is|seems) (?:needed|necessary|best))\b",
    ))
});
static SAYS_WHEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)\b(?:when|whenever|if|triggers?|triggered|use[ds]?|invoke[ds]?|activates?",
        r"|before|after|during|asks?|requests?|mentions?|needs?|wants?|for)\b",
    ))
});
static STARTED_BY_USER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)(?:^|-)(?:deploy|release|publish|ship|commit|rollback|setup|install|uninstall",
        r"|onboard|bootstrap)(?:-|$)",
    ))
});
static SEMVER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d+\.\d+\.\d+([-+].+)?$"));

/// A section that the strict profile requires.
struct Section {
    name: &'static str,
    heading: Regex,
    /// A file that may hold it in place of `SKILL.md`.
    own_file: Option<&'static str>,
}

static SECTIONS: LazyLock<[Section; 5]> = LazyLock::new(|| {
    [
        section("activation", "activation|when to use|trigger"),
        section("procedure", "procedure|steps|workflow|process|instructions"),
        section("verification", "verif|validat|check"),
        section("pitfalls", "pitfall|gotcha|mistake|caveat|troubleshoot"),
        Section {
            own_file: Some("CHANGELOG.md"),
            ..section("changelog", "change ?log")
        },
    ]
});

fn section(name: &'static str, titles: &str) -> Section {
    Section {
        name,
        heading: pattern(&format!(r"(?im)^#+ .*({titles})")),
        own_file: None,
    }
}

/// `library` has the names of all the skills that are being linted.
pub fn check(inspection: &mut Inspection, library: &HashSet<String>) {
    check_length(inspection);
    check_verification(inspection);
    check_vague_steps(inspection);
    check_other_skills(inspection, library);
    if !inspection.is_manual() {
        check_trigger(inspection);
        check_manual_procedure(inspection);
    }
    if inspection.profile.is_strict {
        check_version(inspection);
        check_sections(inspection);
    }
}

fn check_length(inspection: &mut Inspection) {
    if inspection.document.body.trim().is_empty() {
        let message = "there are no instructions below the frontmatter";
        inspection.report(LintRule::EmptyBody, inspection.line_in_body(0), message);
    }
    let lines = inspection.skill.text.lines().count();
    let max = if inspection.profile.is_strict {
        MAX_LINES_IF_STRICT
    } else {
        MAX_LINES
    };
    if lines > max {
        let message =
            format!("it has {lines} lines; move detail to linked files until it has {max}");
        inspection.report(LintRule::TooLong, max + 1, message);
    }
}

fn check_verification(inspection: &mut Inspection) {
    let body = inspection.document.body;
    if has_steps(body) && is_english(body) && !VERIFIES.is_match(body) {
        let line = inspection.line_in_body(0);
        let message =
            "its steps never say how to tell that the result is right; add a check at the end";
        inspection.report(LintRule::NoVerification, line, message);
    }
}

fn check_vague_steps(inspection: &mut Inspection) {
    let body = inspection.document.body;
    for found in VAGUE.find_iter(body) {
        let before = &body[..found.start()];
        // A quoted phrase is an example, and "business as usual" is no instruction.
        if before.ends_with(['"', '“']) || before.ends_with("usiness ") {
            continue;
        }
        let line = inspection.line_in_body(found.start());
        let phrase = found.as_str();
        let message = format!("\"{phrase}\" leaves the agent to guess; say what to do");
        inspection.report(LintRule::VagueStep, line, message);
    }
}

fn check_other_skills(inspection: &mut Inspection, library: &HashSet<String>) {
    let own_name = &inspection.skill.name;
    let mut mentions = mentions(inspection.document.body, |name| {
        !name.eq_ignore_ascii_case(own_name) && library.contains(name)
    });
    if let Some(mention) = mentions.find(|mention| mention.is_certain) {
        let line = inspection.line_in_body(mention.at);
        let message = format!(
            "it relies on the skill `{}`, which may not be installed; say what to do without it",
            mention.name
        );
        inspection.report(LintRule::NamesOtherSkill, line, message);
    }
}

fn check_trigger(inspection: &mut Inspection) {
    let description = inspection.field("description");
    let says_when = SAYS_WHEN.is_match(&description) || !inspection.field("when_to_use").is_empty();
    if !says_when && !description.trim().is_empty() && is_english(&description) {
        let line = inspection.line_of_field("description");
        let message = "the description does not say when to use the skill; add \"Use when ...\"";
        inspection.report(LintRule::DescriptionNoTrigger, line, message);
    }
}

fn check_manual_procedure(inspection: &mut Inspection) {
    let body = inspection.document.body;
    let is_named_like_a_command = STARTED_BY_USER.is_match(&inspection.skill.name);
    if body.contains("$ARGUMENTS") || (is_named_like_a_command && has_steps(body)) {
        let message = "this looks like a procedure that the user starts; \
                       `disable-model-invocation: true` would keep its description \
                       out of every conversation";
        inspection.report(LintRule::ManualProcedure, 1, message);
    }
}

fn check_version(inspection: &mut Inspection) {
    let fields = &inspection.fields;
    let in_metadata = fields.get("metadata").and_then(|it| it.get("version"));
    let version = fields.get("version").or(in_metadata);
    if !version.is_some_and(|version| SEMVER.is_match(&plain(version))) {
        let line = inspection.line_of_field("version");
        let message = "it has no `version` of the form 1.2.0";
        inspection.report(LintRule::VersionMissing, line, message);
    }
}

fn check_sections(inspection: &mut Inspection) {
    let dir = &inspection.skill.dir;
    for section in &*SECTIONS {
        let has_own_file = section.own_file.is_some_and(|name| dir.join(name).exists());
        if !has_own_file && !section.heading.is_match(inspection.document.body) {
            let line = inspection.line_in_body(0);
            let message = format!("it has no {} section", section.name);
            inspection.report(LintRule::SectionMissing, line, message);
        }
    }
}

fn has_steps(body: &str) -> bool {
    STEP.find_iter(body).nth(1).is_some()
}

fn is_english(text: &str) -> bool {
    let foreign_letters = text.chars().filter(|c| c.is_alphabetic() && !c.is_ascii());
    if foreign_letters.count() * BYTES_A_FOREIGN_LETTER > text.len() {
        return false;
    }
    let mut words = text.split_whitespace();
    text.len() < MIN_BYTES_FOR_COMMON_WORDS || words.any(|word| COMMON_WORDS.contains(&word))
}
