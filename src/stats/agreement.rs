//! How far two raters, or two rankings, agree.

/// Scores that differ by less are tied.
const TIE: f64 = 1e-9;

/// Cohen's kappa (1960) of two raters. `None` if both always say the same one thing.
///
/// `kappa = (observed agreement - chance agreement) / (1 - chance agreement)`
pub fn kappa(pairs: &[(bool, bool)]) -> Option<f64> {
    let first_says_yes = share(pairs, |first, _| first);
    let second_says_yes = share(pairs, |_, second| second);
    let observed = share(pairs, |first, second| first == second);
    let both_yes = first_says_yes * second_says_yes;
    let both_no = (1.0 - first_says_yes) * (1.0 - second_says_yes);
    let chance = both_yes + both_no;
    (chance < 1.0).then(|| (observed - chance) / (1.0 - chance))
}

fn share(pairs: &[(bool, bool)], holds: fn(bool, bool) -> bool) -> f64 {
    let matching = pairs
        .iter()
        .filter(|&&(first, second)| holds(first, second));
    matching.count() as f64 / pairs.len() as f64
}

/// Kendall's tau-b (1945). `None` if either side is all ties.
///
/// `tau = (concordant - discordant) / sqrt(untied on the first side * untied on the second)`
pub fn rank_agreement(pairs: &[(f64, f64)]) -> Option<f64> {
    let mut net_concordant = 0.0;
    let mut untied_first = 0.0;
    let mut untied_second = 0.0;
    for (at, &(first, second)) in pairs.iter().enumerate() {
        for &(other_first, other_second) in &pairs[at + 1..] {
            let first_order = order(first, other_first);
            let second_order = order(second, other_second);
            net_concordant += first_order * second_order;
            untied_first += first_order.abs();
            untied_second += second_order.abs();
        }
    }
    let untied: f64 = untied_first * untied_second;
    (untied > 0.0).then(|| net_concordant / untied.sqrt())
}

/// 1 or -1, or 0 for a tie.
fn order(a: f64, b: f64) -> f64 {
    if (a - b).abs() < TIE {
        0.0
    } else {
        (a - b).signum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kappa_discounts_the_agreement_of_chance() {
        let pairs = [(true, true), (true, false), (false, false), (false, false)];
        assert_eq!(kappa(&pairs), Some(0.5));
        assert_eq!(kappa(&[(true, true); 3]), None);
    }

    #[test]
    fn tau_counts_ties_on_neither_side() {
        assert_eq!(
            rank_agreement(&[(1.0, 1.0), (1.0, 2.0), (2.0, 2.0)]),
            Some(0.5)
        );
        assert_eq!(rank_agreement(&[(1.0, 1.0), (1.0, 2.0)]), None);
    }
}
