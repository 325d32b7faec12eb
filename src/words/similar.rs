//! Finds near-duplicate texts among thousands without comparing every pair.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;

/// MinHash bands. With two hashes a band, a pair that overlaps by 0.4 is missed about once in 4,000
/// times.
const BANDS: u64 = 48;
/// Inside a bucket each text is compared with this many neighbours, which bounds the work on huge
/// clusters.
const NEIGHBOURS: usize = 6;

/// A set's place in one band. Sets that overlap much are likely to share a bucket.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Placed {
    bucket: [Option<u64>; 2],
    index: usize,
}

/// The distinct runs of `length` words in a text, hashed and sorted.
pub fn shingles(text: &str, length: usize) -> Vec<u64> {
    let words = super::split(text);
    // A text that is shorter than one run is a run itself.
    let length = length.min(words.len()).max(1);
    let mut shingles: Vec<u64> = words.windows(length).map(hash_of_run).collect();
    shingles.sort_unstable();
    shingles.dedup();
    shingles
}

fn hash_of_run(words: &[String]) -> u64 {
    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    hasher.finish()
}

/// Removes the shingles found in over `max_sets` of the sets: a template makes nothing a duplicate.
pub fn drop_common(sets: &mut [Vec<u64>], max_sets: usize) {
    let mut counts: HashMap<u64, usize> = HashMap::new();
    for &shingle in sets.iter().flatten() {
        *counts.entry(shingle).or_default() += 1;
    }
    for set in sets {
        set.retain(|shingle| counts[shingle] <= max_sets);
    }
}

/// The Jaccard index of two sorted sets.
pub fn overlap(a: &[u64], b: &[u64]) -> f64 {
    let shared = a
        .iter()
        .filter(|shingle| b.binary_search(shingle).is_ok())
        .count();
    shared as f64 / (a.len() + b.len() - shared).max(1) as f64
}

/// For each set, its leader: the lowest index in its cluster. A cluster's sets overlap by
/// `min_overlap` or more, directly or in a chain.
pub fn clusters(sets: &[Vec<u64>], min_overlap: f64) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..sets.len()).collect();
    for band in 0..BANDS {
        let sorted = sorted_by_bucket(sets, band);
        for (at, one) in sorted.iter().enumerate() {
            let neighbours = sorted[at + 1..].iter().take(NEIGHBOURS);
            for other in neighbours.take_while(|other| other.bucket == one.bucket) {
                let first = leader(&mut leaders, one.index);
                let second = leader(&mut leaders, other.index);
                if first != second && overlap(&sets[one.index], &sets[other.index]) >= min_overlap {
                    leaders[first.max(second)] = first.min(second);
                }
            }
        }
    }
    for index in 0..sets.len() {
        leaders[index] = leader(&mut leaders, index);
    }
    leaders
}

fn sorted_by_bucket(sets: &[Vec<u64>], band: u64) -> Vec<Placed> {
    let mut placed: Vec<Placed> = sets
        .par_iter()
        .enumerate()
        .map(|(index, set)| Placed {
            bucket: [min_hash(set, 2 * band), min_hash(set, 2 * band + 1)],
            index,
        })
        .collect();
    placed.par_sort_unstable();
    placed
}

fn min_hash(set: &[u64], salt: u64) -> Option<u64> {
    set.iter().map(|&shingle| mix(shingle, salt)).min()
}

/// The members of each cluster, in order.
pub fn members(leaders: &[usize]) -> Vec<Vec<usize>> {
    let mut clusters = vec![Vec::new(); leaders.len()];
    for (index, &leader) in leaders.iter().enumerate() {
        clusters[leader].push(index);
    }
    clusters.retain(|cluster| !cluster.is_empty());
    clusters
}

/// As [`members`], without the clusters of one.
pub fn groups(leaders: &[usize]) -> Vec<Vec<usize>> {
    let mut groups = members(leaders);
    groups.retain(|group| group.len() > 1);
    groups
}

/// The "find" of union-find, which halves the path as it goes.
fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

/// One of a family of hash functions, chosen by `salt`. The constants are those of SplitMix64.
fn mix(shingle: u64, salt: u64) -> u64 {
    let mixed = (shingle ^ (salt + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ mixed >> 29
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_overlaps_is_one_cluster() {
        let texts = ["x y z", "a b c d", "b c d e", "c d e f"];
        let sets = texts.map(|text| shingles(text, 1));
        assert_eq!(groups(&clusters(&sets, 0.6)), [[1, 2, 3]]);
    }
}
