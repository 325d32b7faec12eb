//! What makes a skill harder to follow or dearer to keep. The wording rules know only English, and skip other text.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Subject;
use crate::formats::json::plain;
use crate::library::mentions::mentions;
use crate::text::pattern;

const MAX_LINES: usize = 500;
const MAX_LINES_IF_STRICT: usize = 80;

static VERIFIES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)verif|validat|\bcheck|\btest|confirm|\bensure|make sure|\breview|expected|success|\bassert|done when|criteria|\[ \]",
    )
});
static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m-u)^\s*\d+[.)] |^#+ +Step\b"));
static VAGUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:as usual|the usual (?:way|steps|process)|as you normally would|do the needful|you know what to do|as you see fit|(?:handle|deal with) (?:it|them|this|errors?) (?:appropriately|accordingly|properly)|whatever (?:is|seems) (?:needed|necessary|best))\b",
    )
});
static SAYS_WHEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:when|whenever|if|triggers?|triggered|use[ds]?|invoke[ds]?|activates?|before|after|during|asks?|requests?|mentions?|needs?|wants?|for)\b",
    )
});
static STARTED_BY_USER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)(?:^|-)(?:deploy|release|publish|ship|commit|rollback|setup|install|uninstall|onboard|bootstrap)(?:-|$)",
    )
});
static SEMVER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d+\.\d+\.\d+([-+].+)?$"));
static SECTIONS: LazyLock<[(&str, Regex); 5]> = LazyLock::new(|| {
    let titles = [
        ("activation", "activation|when to use|trigger"),
        ("procedure", "procedure|steps|workflow|process|instructions"),
        ("verification", "verif|validat|check"),
        ("pitfalls", "pitfall|gotcha|mistake|caveat|troubleshoot"),
        ("changelog", "change ?log"),
    ];
    titles.map(|(name, titles)| (name, pattern(&format!(r"(?im)^#+ .*({titles})"))))
});

fn is_english(text: &str) -> bool {
    let has_common_word = text
        .split_whitespace()
        .any(|word| ["the", "and", "to", "with", "a", "of"].contains(&word));
    text.chars()
        .filter(|c| c.is_alphabetic() && !c.is_ascii())
        .count()
        * 50
        <= text.len()
        && (has_common_word || text.len() < 80)
}

impl Subject<'_> {
    pub(super) fn advise(&mut self, library: &HashSet<String>) {
        let (body, description, first_line) = (
            self.document.body,
            self.field("description"),
            self.line_in_body(0),
        );
        let (lines, most) = (
            self.skill.text.lines().count(),
            if self.profile.is_strict {
                MAX_LINES_IF_STRICT
            } else {
                MAX_LINES
            },
        );
        if body.trim().is_empty() {
            self.report(
                "empty-body",
                first_line,
                "there are no instructions below the frontmatter",
            );
        }
        if lines > most {
            self.report(
                "too-long",
                most + 1,
                format!("it has {lines} lines; move detail to linked files until it has {most}"),
            );
        }
        let has_steps = STEP.find_iter(body).nth(1).is_some();
        if has_steps && is_english(body) && !VERIFIES.is_match(body) {
            self.report(
                "no-verification",
                first_line,
                "its steps never say how to tell that the result is right; add a check at the end",
            );
        }
        for found in VAGUE.find_iter(body).filter(|found| {
            !body[..found.start()].ends_with(['"', '“'])
                && !body[..found.start()].ends_with("usiness ")
        }) {
            self.report(
                "vague-step",
                self.line_in_body(found.start()),
                format!(
                    "\"{}\" leaves the agent to guess; say what to do",
                    found.as_str()
                ),
            );
        }
        let own = &self.skill.name;
        if let Some(mention) = mentions(body, |name| {
            !name.eq_ignore_ascii_case(own) && library.contains(name)
        })
        .find(|mention| mention.is_certain)
        {
            self.report(
                "names-other-skill",
                self.line_in_body(mention.at),
                format!(
                    "it relies on the skill `{}`, which may not be installed; say what to do without it",
                    mention.name
                ),
            );
        }
        if !self.is_manual()
            && !description.trim().is_empty()
            && is_english(&description)
            && !SAYS_WHEN.is_match(&description)
            && self.field("when_to_use").is_empty()
        {
            self.report(
                "description-no-trigger",
                self.line_of_field("description"),
                "the description does not say when to use the skill; add \"Use when ...\"",
            );
        }
        if !self.is_manual()
            && (body.contains("$ARGUMENTS") || has_steps && STARTED_BY_USER.is_match(own))
        {
            self.report("manual-procedure", 1, "this looks like a procedure that the user starts; `disable-model-invocation: true` would keep its description out of every conversation");
        }
        if self.profile.is_strict {
            self.advise_for_production();
        }
    }

    fn advise_for_production(&mut self) {
        let version = self.fields.get("version").or(self
            .fields
            .get("metadata")
            .and_then(|metadata| metadata.get("version")));
        if !version.is_some_and(|version| SEMVER.is_match(&plain(version))) {
            self.report(
                "version-missing",
                self.line_of_field("version"),
                "it has no `version` of the form 1.2.0",
            );
        }
        for (name, heading) in &*SECTIONS {
            let is_in_own_file =
                *name == "changelog" && self.skill.dir.join("CHANGELOG.md").exists();
            if !heading.is_match(self.document.body) && !is_in_own_file {
                self.report(
                    "section-missing",
                    self.line_in_body(0),
                    format!("it has no {name} section"),
                );
            }
        }
    }
}
