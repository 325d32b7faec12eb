//! The numbers of the model and of its decisions. `docs/model.md` says where each comes from, and
//! how much it matters.

/// They are fields so that the simulation can vary them. No setting does.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// The middle one of three standard deviations that a real edit's effect on a check may have,
    /// as a pass rate. The run's results decide between them.
    pub effect_size: f64,
    /// How much likelier it is, before any result, that nearly all of a run's edits do something
    /// than that half do, or that nearly none does.
    pub faith_in_edits: f64,
    /// The chance that an edit moves a check that it does not name, summed over those checks, as a
    /// share of the chance that it moves one that it names.
    pub side_effects: f64,
    /// The first guess at a result's noise, over that of a coin with its case's smoothed pass rate.
    pub dispersion: f64,
    /// The share of a result's noise that a repeat does not average out, because it lies in how
    /// this version suits this case.
    pub lasting_noise: f64,
    /// Where repeats cannot differ, the chance that a real edit changes a given result.
    pub flip_rate: f64,
    /// What any edit must be expected to gain, in points of one check's pass rate.
    pub edit_price: f64,
    /// An edit is dropped when its upside is below this share of a fresh edit's.
    pub drop_bar: f64,
    /// An edit is kept when its downside is below this share of a fresh edit's upside.
    pub risk_bar: f64,
    /// The least chance of being worth its price with which an edit stays to the end.
    pub stay_bar: f64,
    /// The share of an edit's outputs that go to cases which fail its target.
    pub failing_share: f64,
}

impl Default for Constants {
    fn default() -> Self {
        Self {
            effect_size: 0.17,
            faith_in_edits: 4.0,
            side_effects: 0.6,
            dispersion: 0.5,
            lasting_noise: 0.6,
            flip_rate: 0.11,
            edit_price: 1.5,
            drop_bar: 0.75,
            risk_bar: 0.45,
            stay_bar: 0.42,
            failing_share: 0.75,
        }
    }
}
