//! Skills that may be one skill, found by their words alone.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::inventory::Inventory;
use super::plan::{Assessment, Proposal};
use crate::library::real_file;
use crate::skill::{Skill, find};
use crate::words;
use crate::words::similar;

const MIN_DUPLICATE_OVERLAP: f64 = 0.5;
const MIN_RELATED_OVERLAP: f64 = 0.4;
/// A shared prefix is a hint already, so the descriptions need less in common beside it.
const MIN_OVERLAP_BESIDE_PREFIX: f64 = 0.2;
const MIN_PREFIX_GROUP: usize = 3;
const MAX_SMALL_TOKENS: usize = 500;
/// What any two descriptions may share.
const STOCK_WORDS: [&str; 16] = [
    "about", "asked", "asks", "from", "needs", "should", "skill", "skills", "that", "this", "used",
    "user", "using", "wants", "when", "with",
];

pub struct Overlaps {
    pub by_prefix: BTreeMap<String, Vec<PathBuf>>,
    pub by_content: Vec<Vec<PathBuf>>,
    pub clusters: Vec<Cluster>,
    pub redundant: Vec<Proposal>,
}

/// Skills that could be merged. No skill is in two clusters.
pub struct Cluster {
    /// By their place in the inventory.
    pub skills: Vec<usize>,
    pub likeness: Likeness,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Text,
    Topic,
    Prefix,
}

impl Likeness {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Text => "their texts are largely the same",
            Self::Topic => "they are small and could share an umbrella",
            Self::Prefix => "they are small and share a prefix",
        }
    }
}

pub fn find(inventory: &Inventory, bundled: &[PathBuf]) -> Result<Overlaps> {
    let bundled: Vec<Skill> = find::all(bundled)?
        .par_iter()
        .filter_map(|file| Skill::read(file).ok())
        .collect();
    // A place in `all` under `own` is the same place in the inventory.
    let all: Vec<&Skill> = inventory.skills.iter().chain(&bundled).collect();
    let own = inventory.skills.len();
    let originals = originals(&all);
    let bodies = shingle_sets(&all, |skill| similar::shingles(skill.document().body, 3));
    let topics = shingle_sets(&all, |skill| topic(skill, ""));
    let duplicates = groups_among(&originals, &bodies, MIN_DUPLICATE_OVERLAP);
    let related = groups_among(&originals, &topics, MIN_RELATED_OVERLAP);
    let prefixes = prefix_groups(&inventory.skills);

    let mut sorter = Sorter {
        inventory,
        is_taken: inventory.entries.iter().map(Assessment::is_fixed).collect(),
        clusters: Vec::new(),
        redundant: Vec::new(),
    };
    for group in duplicates.iter().chain(&related) {
        if let Some(&cover) = group.iter().find(|&&at| at >= own) {
            sorter.add_redundant(group, all[cover]);
        }
    }
    for group in &duplicates {
        sorter.add_cluster(group, Likeness::Text, 2);
    }
    for group in &related {
        sorter.add_cluster(group, Likeness::Topic, 2);
    }
    for (prefix, group) in &prefixes {
        for alike in alike_beside_prefix(prefix, group, &all) {
            sorter.add_cluster(&alike, Likeness::Topic, MIN_PREFIX_GROUP);
        }
        sorter.add_cluster(group, Likeness::Prefix, MIN_PREFIX_GROUP);
    }

    let mut by_content = Vec::new();
    let mut seen = HashSet::new();
    for mut group in related.into_iter().chain(duplicates) {
        group.retain(|&at| at < own);
        if group.len() > 1 && !seen.contains(&group) {
            by_content.push(inventory.paths(&group));
            seen.insert(group);
        }
    }
    let mut by_prefix = BTreeMap::new();
    for (prefix, group) in prefixes {
        by_prefix.insert(prefix.to_owned(), inventory.paths(&group));
    }
    Ok(Overlaps {
        by_prefix,
        by_content,
        clusters: sorter.clusters,
        redundant: sorter.redundant,
    })
}

/// The places of the skills, without those whose `SKILL.md` is only a link to another's.
fn originals(skills: &[&Skill]) -> Vec<usize> {
    let mut files: HashSet<PathBuf> = skills.iter().map(|skill| skill.file.clone()).collect();
    let mut places = Vec::new();
    for (at, skill) in skills.iter().enumerate() {
        let real = real_file(skill);
        if real == skill.file || !files.contains(&real) {
            files.insert(real);
            places.push(at);
        }
    }
    places
}

/// Without the shingles that much of the library shares: a template makes nothing a duplicate.
fn shingle_sets(skills: &[&Skill], shingles: fn(&Skill) -> Vec<u64>) -> Vec<Vec<u64>> {
    let mut sets: Vec<_> = skills.par_iter().map(|skill| shingles(skill)).collect();
    similar::drop_common(&mut sets, (skills.len() / 10).max(12));
    sets
}

/// The groups of `places` whose `sets` overlap.
fn groups_among(places: &[usize], sets: &[Vec<u64>], min_overlap: f64) -> Vec<Vec<usize>> {
    let chosen: Vec<Vec<u64>> = places.iter().map(|&at| sets[at].clone()).collect();
    groups(places, &chosen, min_overlap)
}

/// As [`groups_among`], with one set for each of `places`.
fn groups(places: &[usize], sets: &[Vec<u64>], min_overlap: f64) -> Vec<Vec<usize>> {
    let mut groups = similar::groups(&similar::clusters(sets, min_overlap));
    for member in groups.iter_mut().flatten() {
        *member = places[*member];
    }
    groups
}

fn prefix_groups(skills: &[Skill]) -> BTreeMap<&str, Vec<usize>> {
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, skill) in skills.iter().enumerate() {
        if let Some((prefix, _)) = skill.name.split_once('-') {
            groups.entry(prefix).or_default().push(at);
        }
    }
    groups.retain(|_, group| group.len() > 1);
    groups
}

fn alike_beside_prefix(prefix: &str, group: &[usize], skills: &[&Skill]) -> Vec<Vec<usize>> {
    if group.len() < MIN_PREFIX_GROUP {
        return Vec::new();
    }
    let sets: Vec<Vec<u64>> = group.iter().map(|&at| topic(skills[at], prefix)).collect();
    groups(group, &sets, MIN_OVERLAP_BESIDE_PREFIX)
}

/// The telling words of a description, as shingles: not short or stock ones, and not `except`.
fn topic(skill: &Skill, except: &str) -> Vec<u64> {
    let mut words = words::split(&skill.document().description());
    words.retain(|word| word.len() > 3 || !word.is_ascii());
    words.retain(|word| !STOCK_WORDS.contains(&word.as_str()) && word != except);
    similar::shingles(&words.join(" "), 1)
}

/// Gives each skill to the first group that claims it.
struct Sorter<'a> {
    inventory: &'a Inventory,
    /// One for each of the library's own skills.
    is_taken: Vec<bool>,
    clusters: Vec<Cluster>,
    redundant: Vec<Proposal>,
}

impl Sorter<'_> {
    fn free_in(&self, group: &[usize]) -> Vec<usize> {
        let mut free = group.to_vec();
        free.retain(|&at| self.is_taken.get(at) == Some(&false));
        free
    }

    fn add_redundant(&mut self, group: &[usize], cover: &Skill) {
        for at in self.free_in(group) {
            self.is_taken[at] = true;
            self.redundant.push(Proposal {
                skills: self.inventory.paths(&[at]),
                reason: format!(
                    "the bundled skill {} seems to cover it",
                    cover.dir.display()
                ),
            });
        }
    }

    fn add_cluster(&mut self, group: &[usize], likeness: Likeness, min_size: usize) {
        let mut skills = self.free_in(group);
        if likeness != Likeness::Text {
            skills.retain(|&at| is_small(&self.inventory.skills[at]));
        }
        if skills.len() < min_size {
            return;
        }
        for &at in &skills {
            self.is_taken[at] = true;
        }
        self.clusters.push(Cluster { skills, likeness });
    }
}

fn is_small(skill: &Skill) -> bool {
    words::tokens(skill.document().body) <= MAX_SMALL_TOKENS
}
