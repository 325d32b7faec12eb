//! The messages against brute force: a sum over every effect of two edits, and over every rate of
//! each cell before and after them.

use super::*;
use crate::race::effect::{HARMS, Kernels, LEVELS, MENDS, RATES};

const EFFECTS: usize = MENDS * HARMS;
const EXPOSURE: Exposure = Exposure {
    to_mend: 0.8,
    to_memorize: 0.8,
    to_harm: 0.5,
    is_deletion: false,
};
/// The first skill, the skill after the first edit, and the skill after the second.
const SKILLS: usize = 3;
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy)]
struct Cell {
    is_shown: bool,
    /// For each skill: `P` for each pass and `F` for each failure.
    results: [&'static str; SKILLS],
}

const MENDED: Cell = Cell {
    is_shown: true,
    results: ["FFF", "PPF", "PP"],
};
const HARMED_LATER: Cell = Cell {
    is_shown: false,
    results: ["FPP", "PP", "FFP"],
};

fn record() -> TrackRecord {
    TrackRecord::of(std::iter::empty())
}

fn likelihood_of(results: &str) -> RateDistribution {
    let passes = results.matches('P').count() as i32;
    let failures = results.matches('F').count() as i32;
    RATES.map(|rate| (1.0 - rate).powi(passes) * rate.powi(failures))
}

fn settled_lineage(cells: &[Cell], kept: [bool; 2]) -> Lineage {
    let mut lineage = Lineage::new(cells.len(), false);
    for (index, cell) in cells.iter().enumerate() {
        for result in cell.results[0].chars() {
            lineage.observe(index, result == 'P');
        }
    }
    for (edit, is_kept) in kept.into_iter().enumerate() {
        let raced = cells
            .iter()
            .map(|cell| (cell.is_shown, Some(likelihood_of(cell.results[edit + 1]))));
        lineage.add(EXPOSURE, record().prior(EXPOSURE), raced, is_kept);
    }
    for _ in 0..50 {
        lineage.refresh(usize::MAX, record());
    }
    lineage
}

/// The probability that an effect moves the cell from one level to another.
fn transition(cell: Cell, effect: usize, from: usize, to: usize) -> f64 {
    let kernels = Kernels::of(CellContext {
        is_shown: cell.is_shown,
        is_pooled: false,
    });
    let mend = &kernels.mends[effect / HARMS];
    let harm = &kernels.harms[effect % HARMS];
    (0..LEVELS).map(|via| mend[from][via] * harm[via][to]).sum()
}

/// For each skill and level: the probability of that level and all the cell's results together.
fn joint_of_cell(
    cell: Cell,
    first_prior: &RateDistribution,
    effects: [usize; 2],
    is_first_kept: bool,
) -> [RateDistribution; SKILLS] {
    let likelihoods = cell.results.map(likelihood_of);
    let mut joint = [[0.0; LEVELS]; SKILLS];
    for path in 0..LEVELS.pow(3) {
        let levels = [path % LEVELS, path / LEVELS % LEVELS, path / LEVELS.pow(2)];
        let second_parent = if is_first_kept { levels[1] } else { levels[0] };
        let mut probability = first_prior[levels[0]]
            * transition(cell, effects[0], levels[0], levels[1])
            * transition(cell, effects[1], second_parent, levels[2]);
        for (likelihood, level) in likelihoods.iter().zip(levels) {
            probability *= likelihood[level];
        }
        for (of_skill, level) in joint.iter_mut().zip(levels) {
            of_skill[level] += probability;
        }
    }
    joint
}

/// Posteriors, not yet scaled to sum to 1.
struct Exact {
    /// `effects[edit][effect]`
    effects: [[f64; EFFECTS]; 2],
    /// `rates[cell][skill][level]`
    rates: Vec<[RateDistribution; SKILLS]>,
}

fn brute_force(cells: &[Cell], first_prior: &RateDistribution, is_first_kept: bool) -> Exact {
    let prior = record().prior(EXPOSURE);
    let prior = prior.as_flattened();
    let mut exact = Exact {
        effects: [[0.0; EFFECTS]; 2],
        rates: vec![[[0.0; LEVELS]; SKILLS]; cells.len()],
    };
    for pair in 0..EFFECTS * EFFECTS {
        let effects = [pair / EFFECTS, pair % EFFECTS];
        let mut weight = prior[effects[0]] * prior[effects[1]];
        let mut joints = Vec::new();
        for &cell in cells {
            let joint = joint_of_cell(cell, first_prior, effects, is_first_kept);
            weight *= joint[0].iter().sum::<f64>();
            joints.push(joint);
        }
        exact.effects[0][effects[0]] += weight;
        exact.effects[1][effects[1]] += weight;
        for (rates, joint) in exact.rates.iter_mut().zip(joints) {
            for (sum, of_skill) in rates.iter_mut().zip(joint) {
                let weighted = normalize(of_skill).map(|probability| weight * probability);
                *sum = effect::add(sum, &weighted);
            }
        }
    }
    exact
}

#[track_caller]
fn assert_close(found: &[f64], weights: &[f64], tolerance: f64) {
    let total: f64 = weights.iter().sum();
    let expected: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
    for (p, exact) in found.iter().zip(&expected) {
        assert!(
            (p - exact).abs() < tolerance,
            "found {found:.4?}\nexact {expected:.4?}"
        );
    }
}

/// Compares each edit's effect and each version's rates, with each edit kept and dropped.
fn assert_matches_brute_force(cells: &[Cell], tolerance: f64) {
    for kept in [[true, true], [true, false], [false, true], [false, false]] {
        let lineage = settled_lineage(cells, kept);
        // The first prior is learned outside the messages, so brute force is given the same one.
        let exact = brute_force(cells, &lineage.versions[0].inherited[0], kept[0]);
        for (edit, effects) in lineage.edits.iter().zip(&exact.effects) {
            assert_close(edit.posterior.as_flattened(), effects, tolerance);
        }
        let kept_skills = (0..SKILLS).filter(|&skill| skill == 0 || kept[skill - 1]);
        for (version, skill) in kept_skills.enumerate() {
            for (belief, rates) in lineage.beliefs(version).zip(&exact.rates) {
                assert_close(&belief, &rates[skill], tolerance);
            }
        }
    }
}

/// One cell's factor graph is a tree, on which messages are exact.
#[test]
fn one_cell_and_two_edits_match_brute_force_exactly() {
    assert_matches_brute_force(&[MENDED], ROUNDING);
    assert_matches_brute_force(&[HARMED_LATER], ROUNDING);
}

/// An edit with no results says nothing, which leaves a tree again.
#[test]
fn two_cells_and_one_raced_edit_match_brute_force_exactly() {
    let mut cells = [MENDED, HARMED_LATER];
    for cell in &mut cells {
        cell.results[2] = "";
    }
    let lineage = settled_lineage(&cells, [true, false]);
    let exact = brute_force(&cells, &lineage.versions[0].inherited[0], true);
    let first_edit = lineage.edits[0].posterior;
    assert_close(first_edit.as_flattened(), &exact.effects[0], ROUNDING);
    for (belief, rates) in lineage.beliefs(1).zip(&exact.rates) {
        assert_close(&belief, &rates[1], ROUNDING);
    }
}

/// Two cells that share two edits form a loop, on which messages are only an approximation.
#[test]
fn two_cells_and_two_edits_come_close_to_brute_force() {
    assert_matches_brute_force(&[MENDED, HARMED_LATER], 0.01);
}
