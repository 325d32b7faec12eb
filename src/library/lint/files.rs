//! Whether the files that a skill's text names are there, under those very names.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::inspection::Inspection;
use super::rules::{LintRule, Severity};
use super::sentence::Sentence;
use crate::library::real_file;
use crate::skill::links::{self, Link};
use crate::skill::listing;
use crate::text::pattern;
use crate::workspace::Disk;

/// A path in backticks may be in the user's project, unless it is in one of these.
const OWN_FOLDERS: [&str; 2] = ["references", "assets"];

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[{}<>$*\[\]|]|\.\.\.|…|^[^./]*$|path/to|^www\.|\.(com|org|io|net)(/|$)",
        r"|(?i:\b(xxx+|foo|yyyy)\b)",
    ))
});
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)[\w./-]*\w\.[A-Za-z][A-Za-z0-9]*"));

/// `library` has the names of all the skills that are being linted.
pub fn check(inspection: &mut Inspection, library: &HashSet<String>) {
    let spellings = Spellings::of(&inspection.skill.dir);
    let dead = dead_links(inspection, &spellings);
    let needed = needed_among(inspection, &dead, library);
    let mut reported = HashSet::new();
    for link in &dead {
        let path = link.path.as_str();
        let line = inspection.line_in_body(link.at);
        // A link often has its own path, in backticks, as its text.
        let is_new = reported.insert((line, path.trim_start_matches("./")));
        if !is_new {
            continue;
        }
        let missing = format!("`{path}` is not in the skill's folder");
        if let Some(actual) = spellings.corrected(path) {
            inspection.report(
                LintRule::DeadLink,
                line,
                format!("{missing}, but `{actual}` is"),
            );
        } else if link.is_explicit || needed.contains(path) {
            let message = format!("{missing}; add the file or correct the link");
            inspection.report(LintRule::DeadLink, line, message);
        } else {
            let message = format!("{missing}; that is right only for an example or an output");
            inspection.report_at_most(Severity::Warning, LintRule::DeadLink, line, message);
        }
    }
    check_letter_case(inspection, &spellings, &dead);
}

/// The paths that some sentence sends the agent to, and that no sentence has it make.
fn needed_among<'a>(
    inspection: &Inspection,
    links: &'a [Link],
    library: &HashSet<String>,
) -> HashSet<&'a str> {
    let mut needed = HashSet::new();
    let mut made = HashSet::new();
    for link in links {
        let sentence = Sentence::around(inspection.document.body, link.at);
        if !link.is_explicit && sentence.makes_the_file() {
            made.insert(link.path.as_str());
        } else if link.is_explicit || sentence.needs_the_file(&inspection.skill.name, library) {
            needed.insert(link.path.as_str());
        }
    }
    &needed - &made
}

fn dead_links(inspection: &Inspection, spellings: &Spellings) -> Vec<Link> {
    // Where SKILL.md is a link, its text was written for the folder of the real file.
    let real_dir = real_file(inspection.skill).with_file_name("");
    let dirs = [&inspection.skill.dir, &real_dir];
    let mut dead = Vec::new();
    for link in links::links(inspection.document.body) {
        let path = link.path.trim_start_matches("./");
        let top = path.split('/').next().unwrap_or_default();
        let is_own = if link.is_explicit {
            top != ".."
        } else {
            OWN_FOLDERS.contains(&top) && dirs.iter().any(|dir| dir.join(top).is_dir())
        };
        // macOS finds a file in any letter case, but the skill will run on Linux too.
        let is_there =
            dirs.iter().any(|dir| dir.join(path).exists()) && spellings.corrected(path).is_none();
        if is_own && !is_there && !PLACEHOLDER.is_match(&link.path) {
            dead.push(link);
        }
    }
    dead
}

/// Names in plain prose and in code, which are not links.
fn check_letter_case(inspection: &mut Inspection, spellings: &Spellings, dead: &[Link]) {
    let dead_paths = dead.iter().map(|link| link.path.trim_start_matches("./"));
    let mut reported: HashSet<&str> = dead_paths.collect();
    let body = inspection.document.body;
    for found in FILE_NAME.find_iter(body) {
        let mut name = found.as_str().trim_start_matches("./");
        // As in `{baseDir}/notes.md`.
        if body[..found.start()].ends_with('}') {
            name = name.trim_start_matches('/');
        }
        // `Node.js` is a product, even beside a script called `node.js`.
        let is_product = name.ends_with(".js") && !name.contains('/');
        let actual = spellings.corrected(name).or(spellings.corrected_name(name));
        if let Some(actual) = actual
            && !is_product
            && !reported.contains(name)
        {
            reported.insert(name);
            let message = format!("`{name}` is `{actual}` on disk, and letter case matters");
            inspection.report(
                LintRule::FileCase,
                inspection.line_in_body(found.start()),
                message,
            );
        }
    }
}

/// How a skill's files are spelled, by their spelling in lower case.
#[derive(Default)]
struct Spellings {
    paths: HashMap<String, Vec<String>>,
    names: HashMap<String, Vec<String>>,
}

impl Spellings {
    fn of(dir: &Path) -> Self {
        let mut spellings = Self::default();
        let listing = listing::list(&Disk::around(&dir.join("SKILL.md")), dir);
        for (file, entry) in listing.unwrap_or_default() {
            if entry.withheld.is_some() || file.iter().any(|part| part == "node_modules") {
                continue;
            }
            let path = file.to_string_lossy().into_owned();
            let name = path.rsplit('/').next().unwrap_or_default().to_owned();
            let names = spellings.names.entry(name.to_lowercase()).or_default();
            names.push(name);
            let paths = spellings.paths.entry(path.to_lowercase()).or_default();
            paths.push(path);
        }
        spellings
    }

    /// The path of the file that `path` matches only if letter case is ignored.
    fn corrected(&self, path: &str) -> Option<&str> {
        other_spelling(&self.paths, path.trim_start_matches("./"))
    }

    /// As [`Self::corrected`], for a bare name and a file in any of the skill's folders.
    fn corrected_name(&self, name: &str) -> Option<&str> {
        other_spelling(&self.names, name)
    }
}

fn other_spelling<'a>(known: &'a HashMap<String, Vec<String>>, written: &str) -> Option<&'a str> {
    let spellings = known.get(&written.to_lowercase())?;
    if spellings.iter().any(|spelling| spelling == written) {
        return None;
    }
    spellings.first().map(String::as_str)
}
