//! What a skill's runs have to offer, and which of it `merge` may take.

use anyhow::Result;

use super::record::{Run, Stored, Verdict};
use crate::store::{Kind, Store};

/// A run's edits, with the evidence on them.
pub struct Offer {
    pub stored: Stored,
    /// The skill with those edits.
    pub tip: String,
    /// What final tests measured between the run's snapshot and its tip. `None` if they left a gap.
    pub gain: Option<f64>,
    /// One of those tests proved a gain.
    pub is_proven: bool,
}

/// Why an offer is not taken without `--force`.
#[derive(Clone, Copy, PartialEq)]
pub enum Objection {
    Untested,
    /// By this many points.
    Loss(f64),
}

impl Offer {
    pub fn of(store: &Store, stored: Stored) -> Result<Self> {
        let run = &stored.run;
        let outcome = run.outcome.as_ref();
        let mut gain = outcome.map(|outcome| outcome.test.gain.value);
        let mut is_proven = outcome.is_some_and(|outcome| outcome.verdict == Verdict::Improved);
        if *run.tested_against() != run.snapshot {
            let parent = Self::continued_by(store, &stored)?;
            let inherited = parent.as_ref().and_then(|parent| parent.gain);
            gain = gain.zip(inherited).map(|(own, inherited)| own + inherited);
            is_proven |= parent.is_some_and(|parent| parent.is_proven);
        }
        Ok(Self {
            tip: run.tip(&stored.iterations).0,
            stored,
            gain,
            is_proven,
        })
    }

    /// The run from whose tip this one went on.
    fn continued_by(store: &Store, child: &Stored) -> Result<Option<Self>> {
        for job in store.jobs_of(&child.job.skill, Some(Kind::Run))? {
            if job.id >= child.job.id {
                continue;
            }
            let stored = Stored::load(store, job)?;
            if stored.run.has_started() && stored.run.tip(&stored.iterations).0 == child.run.first {
                return Self::of(store, stored).map(Some);
            }
        }
        Ok(None)
    }

    pub fn has_edits(&self) -> bool {
        self.tip != self.stored.run.snapshot
    }

    pub fn objection(&self) -> Option<Objection> {
        let (Some(gain), Some(outcome)) = (self.gain, &self.stored.run.outcome) else {
            return Some(Objection::Untested);
        };
        let least = gain.min(outcome.test.gain.value);
        (least < 0.0).then_some(Objection::Loss(-least))
    }

    pub fn is_waiting(&self) -> bool {
        self.has_edits() && !self.stored.run.is_merged && self.objection().is_none()
    }
}

/// The results since the skill's last merge that `merge` would take: those with a proven gain
/// first, and of equals the newest. `skill` is its key in the store.
pub fn waiting(store: &Store, skill: &str) -> Result<Vec<Offer>> {
    let mut jobs = store.jobs_of(skill, Some(Kind::Run))?;
    let oldest = jobs.iter().rposition(|job| job.summary.unmerged.is_some());
    jobs.truncate(oldest.map_or(0, |place| place + 1));
    let mut offers: Vec<Offer> = Vec::new();
    for job in jobs {
        if job.summary.unmerged.is_none() {
            if store.state::<Run>(job.id)?.is_some_and(|run| run.is_merged) {
                break;
            }
            continue;
        }
        let offer = Offer::of(store, Stored::load(store, job)?)?;
        let is_continued = offers
            .iter()
            .any(|later| later.stored.run.first == offer.tip);
        if offer.is_waiting() && !is_continued {
            offers.push(offer);
        }
    }
    offers.sort_by_key(|offer| !offer.is_proven);
    Ok(offers)
}
