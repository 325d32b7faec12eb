//! What would break if a skill's folder moved: the skills, files and links that refer to it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;

use super::folder;
use super::names::names_of;
use super::surroundings::Surroundings;
use crate::library::mentions::{self, mentions};
use crate::skill::Skill;
use crate::text;

/// Finds a name where no space parts it from the words around it, as in Chinese.
static ASCII_NAME: LazyLock<Regex> = LazyLock::new(|| text::pattern("[a-z0-9]+(?:[-_][a-z0-9]+)*"));

struct Referrer {
    /// The start of a sentence that ends in the skill's name.
    phrase: String,
    /// Its place in the inventory, if it is one of the library's skills.
    skill: Option<usize>,
}

#[derive(Default)]
pub struct Referrers {
    by_name: HashMap<String, Vec<Referrer>>,
    /// By the real folder of the skill that a link leads to, or into.
    by_folder: HashMap<PathBuf, Vec<Referrer>>,
    /// An instruction or a job that cannot be read may refer to any skill.
    unreadable: Option<Referrer>,
}

impl Referrers {
    pub fn find(library: &Path, skills: &[Skill], surroundings: &Surroundings) -> Self {
        let names = Names::of(skills);
        let folders: HashSet<&Path> = skills.iter().map(|skill| skill.dir.as_path()).collect();
        let mut referrers = Self::default();

        let outgoing: Vec<Outgoing> = skills
            .par_iter()
            .map(|skill| Outgoing::of(skill, library, &names))
            .collect();
        for (at, outgoing) in outgoing.into_iter().enumerate() {
            let phrase = format!("{} refers to", skills[at].name);
            referrers.add_names(outgoing.names, &phrase, Some(at));
            for target in &outgoing.link_targets {
                referrers.add_link(target, &folders, &phrase, Some(at));
            }
        }
        for source in surroundings.sources() {
            let Some(text) = &source.text else {
                referrers.unreadable = Some(Referrer {
                    phrase: format!("{} cannot be read, and may name", source.name),
                    skill: None,
                });
                continue;
            };
            let named = if source.is_instruction {
                names.anywhere_in(text)
            } else {
                names.marked_in(text)
            };
            referrers.add_names(named, &format!("{} names", source.name), None);
        }
        for link in &surroundings.links {
            if let Ok(target) = link.canonicalize() {
                let phrase = format!("the link {} leads to", text::shell_path(link));
                referrers.add_link(&target, &folders, &phrase, None);
            }
        }
        referrers
    }

    /// Says what refers to `skill`, apart from the skills `leaving` with it, itself among them.
    pub fn first(&self, skill: &Skill, leaving: &[usize]) -> Option<String> {
        let names = names_of(skill);
        let by_name = names.iter().filter_map(|name| self.by_name.get(name));
        let referrer = by_name
            .chain(self.by_folder.get(&skill.dir))
            .flatten()
            .chain(&self.unreadable)
            .find(|referrer| referrer.skill.is_none_or(|at| !leaving.contains(&at)))?;
        Some(format!("{} {}", referrer.phrase, skill.name))
    }

    fn add_names(&mut self, names: HashSet<String>, phrase: &str, skill: Option<usize>) {
        for name in names {
            let phrase = phrase.to_owned();
            let referrers = self.by_name.entry(name).or_default();
            referrers.push(Referrer { phrase, skill });
        }
    }

    fn add_link(
        &mut self,
        target: &Path,
        folders: &HashSet<&Path>,
        phrase: &str,
        skill: Option<usize>,
    ) {
        if let Some(folder) = target.ancestors().find(|dir| folders.contains(dir)) {
            let phrase = phrase.to_owned();
            let referrers = self.by_folder.entry(folder.to_owned()).or_default();
            referrers.push(Referrer { phrase, skill });
        }
    }
}

/// What one skill refers to.
struct Outgoing {
    names: HashSet<String>,
    link_targets: Vec<PathBuf>,
}

impl Outgoing {
    fn of(skill: &Skill, library: &Path, known: &Names) -> Self {
        let mut names = known.marked_in(&skill.text);
        // The other files at a library's top, such as its README, are the library's.
        if skill.dir != library {
            for text in folder::texts(&skill.dir) {
                names.extend(known.marked_in(&text));
            }
        }
        for own in names_of(skill) {
            names.remove(&own);
        }
        Self {
            names,
            link_targets: folder::link_targets(&skill.dir),
        }
    }
}

/// The names of a library's skills, in lower case.
struct Names {
    all: HashSet<String>,
    /// Those that are more than one word to the tokenizer, such as `next.js`.
    irregular: Vec<String>,
}

impl Names {
    fn of(skills: &[Skill]) -> Self {
        Self::new(skills.iter().flat_map(names_of).collect())
    }

    fn new(all: HashSet<String>) -> Self {
        let irregular = all.iter().filter(|name| !mentions::is_one_name(name));
        Self {
            irregular: irregular.cloned().collect(),
            all,
        }
    }

    /// The names that `text` sets off as names.
    fn marked_in(&self, text: &str) -> HashSet<String> {
        let marked = mentions(text, |name| self.all.contains(name));
        let mut found: HashSet<String> = marked.map(|mention| mention.name).collect();
        if !self.irregular.is_empty() {
            let text = text.to_lowercase();
            let present = self.irregular.iter().filter(|name| text.contains(*name));
            found.extend(present.cloned());
        }
        found
    }

    /// The names that stand in `text` at all, even as plain words.
    fn anywhere_in(&self, text: &str) -> HashSet<String> {
        let mut found = self.marked_in(text);
        // In a job's JSON, a name may follow an escaped line break.
        let text = text.replace("\\n", " ").to_lowercase();
        for pattern in [&*mentions::NAME, &*ASCII_NAME] {
            for word in pattern.find_iter(&text) {
                found.extend(self.all.get(word.as_str()).cloned());
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_names_a_skill_in_any_way_but_not_as_part_of_a_longer_name() {
        let names = Names::new(["deploy", "next.js"].map(String::from).into());
        for text in [
            "Always Deploy first",
            "先用deploy技能",
            r"Then:\ndeploy",
            "See Next.js",
        ] {
            assert_eq!(names.anywhere_in(text).len(), 1, "{text}");
        }
        assert!(names.anywhere_in("redeploy, or deploy-v2").is_empty());
        assert!(names.marked_in("We deploy on Fridays").is_empty());
    }
}
