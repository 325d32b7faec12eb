//! What a skill's runs have to offer, and which of it `merge` may take.

use anyhow::Result;

use super::record::{StoredRun, Verdict};
use crate::skill::patch::{self, Texts};
use crate::store::{Kind, Store};

/// A run's edits, with the evidence on them.
pub struct Offer {
    pub stored: StoredRun,
    /// The files with those edits.
    pub tip: Texts,
    /// What final tests measured between the originals and the tip. `None` if they left a gap.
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
    pub fn of(store: &Store, stored: StoredRun) -> Result<Self> {
        let outcome = stored.run.outcome.as_ref();
        let mut gain = outcome.map(|outcome| outcome.test.gain.value);
        let mut is_proven = outcome.is_some_and(|outcome| outcome.verdict == Verdict::Improved);
        if stored.run.is_tested_in_parts() {
            let parent = Self::continued_by(store, &stored)?;
            let inherited = parent.as_ref().and_then(|parent| parent.gain);
            gain = gain.zip(inherited).map(|(own, inherited)| own + inherited);
            is_proven |= parent.is_some_and(|parent| parent.is_proven);
        }
        Ok(Self {
            tip: stored.tip(),
            stored,
            gain,
            is_proven,
        })
    }

    fn continued_by(store: &Store, child: &StoredRun) -> Result<Option<Self>> {
        let jobs = store.jobs_of(&child.job.skill, Some(Kind::Run))?;
        match jobs.into_iter().find(|job| child.run.continues(job.id)) {
            Some(job) => Self::of(store, StoredRun::load(store, job)?).map(Some),
            None => Ok(None),
        }
    }

    pub fn has_edits(&self) -> bool {
        !patch::changed_names(&self.stored.run.originals, &self.tip).is_empty()
    }

    /// Whether this later offer leaves no place for `earlier`: it builds on it, or has measured the
    /// same edits anew and found a loss.
    fn supersedes(&self, earlier: &Self) -> bool {
        match self.objection() {
            None => self.stored.run.continues(earlier.stored.job.id) && self.has_edits(),
            Some(Objection::Loss(_)) => patch::changed_names(&self.tip, &earlier.tip).is_empty(),
            Some(Objection::Untested) => false,
        }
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
    let mut later: Vec<Offer> = Vec::new();
    let mut superseded = Vec::new();
    for job in jobs {
        let offer = Offer::of(store, StoredRun::load(store, job)?)?;
        if offer.stored.run.is_merged {
            break;
        }
        if later.iter().any(|later| later.supersedes(&offer)) {
            superseded.push(offer.stored.job.id);
        }
        later.push(offer);
    }
    later.retain(|offer| offer.is_waiting() && !superseded.contains(&offer.stored.job.id));
    later.sort_by_key(|offer| !offer.is_proven);
    Ok(later)
}
