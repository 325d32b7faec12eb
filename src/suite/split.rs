//! Which cases are sealed: kept from the proposer and from every keep decision.

use std::collections::{HashMap, HashSet};

use super::{Case, Side};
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

/// Each case's side. A stated side wins, then the side that it had in `earlier` runs (by [`Case::key`]), then that
/// of its near-duplicates. The rest are sealed in the order of their hashes, which no reordering changes.
pub fn sides(cases: &[Case], earlier: &HashMap<String, Earlier>) -> Vec<Side> {
    let keys: Vec<String> = cases.iter().map(Case::key).collect();
    let side_of = |earlier: &Earlier| {
        if matches!(earlier, Earlier::Open) {
            Side::Train
        } else {
            Side::Test
        }
    };
    let mut known: Vec<_> = cases
        .iter()
        .zip(&keys)
        .map(|(case, key)| case.side.or_else(|| earlier.get(key).map(side_of)))
        .collect();
    // A sealed case that is gone may be back in other words.
    let present: HashSet<&String> = keys.iter().collect();
    let gone = earlier
        .iter()
        .filter(|(key, _)| !present.contains(key))
        .filter_map(|(_, earlier)| match earlier {
            Earlier::Sealed(input) => Some(Case {
                input: input.clone(),
                ..Case::default()
            }),
            Earlier::Open => None,
        });
    let gone: Vec<Case> = gone.collect();
    let leaders = near_duplicates(cases.iter().chain(&gone));
    let (mut clusters, with_gone) = (
        vec![Vec::new(); cases.len()],
        leaders[cases.len()..].iter().collect::<HashSet<_>>(),
    );
    for (case, leader) in leaders[..cases.len()].iter().enumerate() {
        clusters[*leader].push(case);
        known[case] = known[case].or(with_gone.contains(leader).then_some(Side::Test));
    }
    clusters.retain(|cluster| !cluster.is_empty());
    clusters.sort_by_key(|cluster| cluster.iter().map(|&case| &keys[case]).min());

    let author_sealed = cases.iter().any(|case| case.side == Some(Side::Test));
    let wanted = if author_sealed || cases.len() < MIN_TO_SEAL {
        0
    } else {
        (cases.len() as f64 * SEALED_SHARE).round() as usize
    };
    let mut room = wanted.saturating_sub(
        known
            .iter()
            .filter(|side| **side == Some(Side::Test))
            .count(),
    );
    let mut sides = vec![Side::Train; cases.len()];
    for cluster in clusters {
        let has = |side| cluster.iter().any(|&case| known[case] == Some(side));
        let sealed = has(Side::Test) || !has(Side::Train) && cluster.len() <= room;
        for &case in &cluster {
            room = room.saturating_sub(usize::from(sealed && known[case].is_none()));
            sides[case] = known[case].unwrap_or(if sealed { Side::Test } else { Side::Train });
        }
    }
    sides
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
    fn a_few_rewordings_are_one_case() {
        let leaders = near_duplicates(&filled_in(4, 5));
        assert_eq!(leaders, [[0; 5], [5; 5], [10; 5], [15; 5]].concat());
    }
}
