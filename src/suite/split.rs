//! Which cases are sealed: kept from the proposer and from every keep decision.

use std::collections::{HashMap, HashSet};

use super::case::{Case, Side};
use crate::hash;
use crate::words::similar;

/// With fewer cases than this, too few would be left on either side.
const MIN_TO_SEAL: usize = 16;
const SEALED_SHARE: f64 = 0.3;
const NEAR_DUPLICATE: f64 = 0.7;
/// Nobody rewords one case more often than this.
const MAX_NEAR_COPIES: usize = 15;

/// What a case was in an earlier run.
pub enum Earlier {
    Open,
    /// With its input.
    Sealed(String),
}

impl Earlier {
    fn side(&self) -> Side {
        match self {
            Self::Open => Side::Train,
            Self::Sealed(_) => Side::Test,
        }
    }
}

/// For each case, the first case that is nearly the same. A large group is a template that cases
/// fill in, so within it only what they fill in is compared.
pub fn near_duplicates<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Vec<usize> {
    let cases: Vec<&Case> = cases.into_iter().collect();
    let mut leaders = alike_in_own_words(&cases);
    for group in similar::groups(&leaders) {
        let members: Vec<&Case> = group.iter().map(|&case| cases[case]).collect();
        let distinct: HashSet<&str> = members.iter().map(|case| case.input.as_str()).collect();
        if distinct.len() <= MAX_NEAR_COPIES {
            continue;
        }
        for (&case, leader) in group.iter().zip(alike_in_own_words(&members)) {
            leaders[case] = group[leader];
        }
    }
    leaders
}

/// Clusters cases by the words that most of the others lack.
fn alike_in_own_words(cases: &[&Case]) -> Vec<usize> {
    let mut sets: Vec<_> = cases
        .iter()
        .map(|case| similar::shingles(&case.input, 1))
        .collect();
    similar::drop_common(&mut sets, (cases.len() / 2).max(4));
    for (set, case) in sets.iter_mut().zip(cases) {
        // With nothing of its own left, or with files that carry the task, a case matches only its
        // exact twin.
        if set.is_empty() || !case.files.is_empty() {
            *set = vec![hash::number([case.key()])];
        }
    }
    similar::clusters(&sets, NEAR_DUPLICATE)
}

/// Each case's side. A stated side wins, then the side that it had in `earlier` runs (by
/// [`Case::key`]), then that of its near-duplicates. The rest are sealed in the order of their
/// hashes, which no reordering changes.
pub fn sides(cases: &[Case], earlier: &HashMap<String, Earlier>) -> Vec<Side> {
    let keys: Vec<String> = cases.iter().map(Case::key).collect();
    let gone = sealed_cases_gone(&keys, earlier);
    let all_leaders = near_duplicates(cases.iter().chain(&gone));
    let (leaders, leaders_of_gone) = all_leaders.split_at(cases.len());
    let leaders_of_gone: HashSet<&usize> = leaders_of_gone.iter().collect();

    let mut known = Vec::new();
    for (at, case) in cases.iter().enumerate() {
        let earlier_side = earlier.get(&keys[at]).map(Earlier::side);
        let mut side = case.side.or(earlier_side);
        // A sealed case that is gone may be back in other words.
        if side.is_none() && leaders_of_gone.contains(&leaders[at]) {
            side = Some(Side::Test);
        }
        known.push(side);
    }

    let already_sealed = known.iter().filter(|&&side| side == Some(Side::Test));
    let mut room = wanted_sealed(cases).saturating_sub(already_sealed.count());
    let mut sides = vec![Side::Train; cases.len()];
    for cluster in clusters_by_hash(leaders, &keys) {
        let side = side_of_cluster(&cluster, &known, room);
        for case in cluster {
            sides[case] = known[case].unwrap_or(side);
            if known[case].is_none() && side == Side::Test {
                room = room.saturating_sub(1);
            }
        }
    }
    sides
}

/// The cases that an earlier run sealed, and that are no longer among `keys`.
fn sealed_cases_gone(keys: &[String], earlier: &HashMap<String, Earlier>) -> Vec<Case> {
    let present: HashSet<&String> = keys.iter().collect();
    let mut gone = Vec::new();
    for (key, was) in earlier {
        if let Earlier::Sealed(input) = was
            && !present.contains(key)
        {
            gone.push(Case {
                input: input.clone(),
                ..Case::default()
            });
        }
    }
    gone
}

fn wanted_sealed(cases: &[Case]) -> usize {
    let has_author_sealed = cases.iter().any(|case| case.side == Some(Side::Test));
    if has_author_sealed || cases.len() < MIN_TO_SEAL {
        return 0;
    }
    (cases.len() as f64 * SEALED_SHARE).round() as usize
}

/// The cases that share each leader, in the order of their lowest key.
fn clusters_by_hash(leaders: &[usize], keys: &[String]) -> Vec<Vec<usize>> {
    let mut clusters = similar::members(leaders);
    clusters.sort_by_key(|cluster| cluster.iter().map(|&case| &keys[case]).min());
    clusters
}

/// The side for the members that have none yet. `room` is how many more cases may be sealed.
fn side_of_cluster(cluster: &[usize], known: &[Option<Side>], room: usize) -> Side {
    let sides: Vec<Side> = cluster.iter().filter_map(|&case| known[case]).collect();
    if sides.contains(&Side::Test) || (sides.is_empty() && cluster.len() <= room) {
        Side::Test
    } else {
        Side::Train
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `count` cases from each of `templates` long texts, which differ in their last word.
    fn filled_in(templates: usize, count: usize) -> Vec<Case> {
        let case = |number: usize| {
            let words = (0..30).map(|word| format!("t{}w{word} ", number / count));
            Case {
                input: format!("{}slot{number}", words.collect::<String>()),
                ..Case::default()
            }
        };
        (0..templates * count).map(case).collect()
    }

    #[test]
    fn cases_that_fill_in_a_template_are_sealed_one_by_one() {
        let sides = sides(&filled_in(3, 40), &HashMap::new());
        assert_eq!(sides.iter().filter(|&&side| side == Side::Test).count(), 36);
    }

    #[test]
    fn a_sealed_case_that_comes_back_in_other_words_is_still_sealed() {
        let cases = filled_in(6, 1);
        let old_wording = cases[2].input.replace("slot2", "before");
        let earlier = HashMap::from([("gone".to_owned(), Earlier::Sealed(old_wording))]);
        let mut wanted = [Side::Train; 6];
        wanted[2] = Side::Test;
        assert_eq!(sides(&cases, &earlier), wanted);
    }

    #[test]
    fn a_few_rewordings_are_one_case() {
        let leaders = near_duplicates(&filled_in(4, 5));
        assert_eq!(leaders, [[0; 5], [5; 5], [10; 5], [15; 5]].concat());
    }
}
