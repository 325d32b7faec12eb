//! Finds near-duplicate texts among thousands without comparing every pair.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;

/// MinHash bands. With two hashes a band, a pair that overlaps by 0.4 is missed about once in 4,000 times.
const BANDS: u64 = 48;
/// Inside one bucket each text is compared with this many neighbours, which bounds the work on huge clusters.
const NEIGHBOURS: usize = 6;

/// The distinct runs of `length` words in a text, hashed and sorted.
pub fn shingles(text: &str, length: usize) -> Vec<u64> {
    let words = super::split(text);
    let hash = |run: &[String]| {
        let mut hasher = DefaultHasher::new();
        run.hash(&mut hasher);
        hasher.finish()
    };
    let mut shingles: Vec<u64> = words
        .windows(length.min(words.len()).max(1))
        .map(hash)
        .collect();
    shingles.sort_unstable();
    shingles.dedup();
    shingles
}

/// Removes the shingles found in more than `most` of the sets: a shared template makes nothing a duplicate.
pub fn drop_common(sets: &mut [Vec<u64>], most: usize) {
    let mut counts: HashMap<u64, usize> = HashMap::new();
    sets.iter()
        .flatten()
        .for_each(|&shingle| *counts.entry(shingle).or_default() += 1);
    sets.par_iter_mut()
        .for_each(|set| set.retain(|shingle| counts[shingle] <= most));
}

/// The Jaccard index of two sorted sets.
pub fn overlap(a: &[u64], b: &[u64]) -> f64 {
    let shared = a
        .iter()
        .filter(|shingle| b.binary_search(shingle).is_ok())
        .count();
    shared as f64 / (a.len() + b.len() - shared).max(1) as f64
}

/// For each set, the lowest index in its cluster: sets that overlap by `least` or more, directly or in a chain.
pub fn clusters(sets: &[Vec<u64>], least: f64) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..sets.len()).collect();
    for band in 0..BANDS {
        let bucket_of = |set: &[u64]| {
            [2 * band, 2 * band + 1].map(|salt| set.iter().map(|&shingle| mix(shingle, salt)).min())
        };
        let mut buckets: Vec<_> = sets
            .par_iter()
            .enumerate()
            .map(|(index, set)| (bucket_of(set), index))
            .collect();
        buckets.par_sort_unstable();
        for (at, &(bucket, a)) in buckets.iter().enumerate() {
            for &(_, b) in buckets[at + 1..]
                .iter()
                .take(NEIGHBOURS)
                .take_while(|other| other.0 == bucket)
            {
                let (first, second) = (leader(&mut leaders, a), leader(&mut leaders, b));
                if first != second && overlap(&sets[a], &sets[b]) >= least {
                    leaders[first.max(second)] = first.min(second);
                }
            }
        }
    }
    (0..sets.len())
        .map(|index| leader(&mut leaders, index))
        .collect()
}

/// The clusters with more than one member, in order.
pub fn groups(clusters: &[usize]) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); clusters.len()];
    clusters
        .iter()
        .enumerate()
        .for_each(|(index, &leader)| groups[leader].push(index));
    groups.retain(|group| group.len() > 1);
    groups
}

fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

fn mix(shingle: u64, salt: u64) -> u64 {
    let mixed = (shingle ^ (salt + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ mixed >> 29
}
