//! Skills that may be one skill, found by their words alone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use super::{Inventory, Proposal, State};
use crate::skill::{Skill, find};
use crate::text::{self, similar};

const DUPLICATE_OVERLAP: f64 = 0.5;
const RELATED_OVERLAP: f64 = 0.4;
const SMALL_TOKENS: usize = 500;

pub struct Overlaps {
    pub by_prefix: BTreeMap<String, Vec<PathBuf>>,
    pub by_content: Vec<Vec<PathBuf>>,
    /// Skills that could be merged, by their place in the inventory, and what they have in common.
    pub clusters: Vec<(Vec<usize>, &'static str)>,
    pub redundant: Vec<Proposal>,
}

pub fn find(inventory: &Inventory, bundled: &[PathBuf]) -> Result<Overlaps> {
    let bundled: Vec<Skill> = find::all(bundled)?
        .par_iter()
        .filter_map(|file| Skill::read(file).ok())
        .collect();
    let (own, all): (usize, Vec<&Skill>) = (
        inventory.skills.len(),
        inventory.skills.iter().chain(&bundled).collect(),
    );
    let grouped = |shingles: fn(&Skill) -> Vec<u64>, least: f64| {
        let mut sets: Vec<_> = all.par_iter().map(|skill| shingles(skill)).collect();
        similar::drop_common(&mut sets, (all.len() / 10).max(12));
        similar::groups(&similar::clusters(&sets, least))
    };
    let duplicates = grouped(
        |skill| similar::shingles(skill.document().body, 3),
        DUPLICATE_OVERLAP,
    );
    let related = grouped(
        |skill| similar::shingles(&long_words(&skill.document().description()), 1),
        RELATED_OVERLAP,
    );
    let mut prefixes: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, skill) in inventory.skills.iter().enumerate() {
        skill
            .name
            .split_once('-')
            .into_iter()
            .for_each(|(prefix, _)| prefixes.entry(prefix).or_default().push(at));
    }
    prefixes.retain(|_, group| group.len() > 1);

    let mut is_taken: Vec<bool> = (0..own)
        .map(|at| {
            matches!(
                inventory.entries[at].state,
                State::Pinned | State::Protected
            )
        })
        .collect();
    let mut redundant = Vec::new();
    for group in duplicates.iter().chain(&related) {
        let Some(&other) = group.iter().find(|&&at| at >= own) else {
            continue;
        };
        for &at in group
            .iter()
            .filter(|&&at| at < own && !std::mem::replace(&mut is_taken[at], true))
        {
            redundant.push(Proposal {
                skills: vec![inventory.entries[at].path.clone()],
                reason: format!(
                    "the bundled skill {} seems to cover it",
                    all[other].dir.display()
                ),
            });
        }
    }
    let mut clusters = Vec::new();
    let small = "they are small and could share an umbrella";
    let kinds = duplicates
        .iter()
        .map(|group| (group, usize::MAX, 2, "their texts are largely the same"));
    for (group, most_tokens, fewest, likeness) in kinds
        .chain(related.iter().map(|group| (group, SMALL_TOKENS, 2, small)))
        .chain(
            prefixes
                .values()
                .map(|group| (group, SMALL_TOKENS, 3, small)),
        )
    {
        let open: Vec<usize> = group
            .iter()
            .copied()
            .filter(|&at| {
                at < own && !is_taken[at] && text::tokens(all[at].document().body) <= most_tokens
            })
            .collect();
        if open.len() >= fewest {
            open.iter().for_each(|&at| is_taken[at] = true);
            clusters.push((open, likeness));
        }
    }
    let paths = |group: &Vec<usize>| {
        group
            .iter()
            .filter(|&&at| at < own)
            .map(|&at| inventory.entries[at].path.clone())
            .collect::<Vec<_>>()
    };
    let by_content = related
        .iter()
        .chain(duplicates.iter().filter(|group| !related.contains(group)))
        .map(paths)
        .filter(|group| group.len() > 1)
        .collect();
    Ok(Overlaps {
        by_prefix: prefixes
            .iter()
            .map(|(prefix, group)| ((*prefix).to_owned(), paths(group)))
            .collect(),
        by_content,
        clusters,
        redundant,
    })
}

/// Without the short words and the stock phrases that any two descriptions share.
fn long_words(text: &str) -> String {
    let is_telling = |word: &String| {
        (word.len() > 3 || !word.is_ascii())
            && ![
                "when", "user", "this", "skill", "asks", "with", "that", "wants",
            ]
            .contains(&word.as_str())
    };
    text::words(text)
        .into_iter()
        .filter(is_telling)
        .collect::<Vec<_>>()
        .join(" ")
}
