//! Which service tier a call asks for. Flex costs half, but is slower and may have no room.

use std::rc::Rc;
use std::time::Duration;

use super::complaint::{Complaint, Feature};
use super::refusal::Refusal;
use crate::model::reply::Tier;
use crate::model::schedule::Schedule;
use crate::process::clock;
use crate::settings::{Preset, Provider, ServiceTier};

/// What both providers advise.
const FLEX_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// One slow call may take at most this part of the time that is left.
const MOST_OF_THE_TIME_LEFT: u32 = 4;
const REFUSALS_BEFORE_A_REST: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 5;

pub struct Tiers {
    wanted: Option<ServiceTier>,
    /// Others have tiers of the same names at other prices: Groq's flex costs no less.
    has_tier_prices: bool,
    schedule: Rc<Schedule>,
    /// Since flex last answered.
    refusals: u32,
    rests: u32,
    resting_until: Duration,
    /// An account can be set to use it unasked.
    has_seen_priority: bool,
}

impl Tiers {
    pub fn new(provider: &Provider, schedule: Rc<Schedule>) -> Self {
        let sells_flex = provider.is(Preset::OpenAi) || provider.is(Preset::Gemini);
        let usual = (sells_flex && schedule.is_unattended()).then_some(ServiceTier::Flex);
        Self {
            wanted: provider.tuning.service_tier.or(usual),
            has_tier_prices: sells_flex || provider.is(Preset::Azure),
            schedule,
            refusals: 0,
            rests: 0,
            resting_until: Duration::ZERO,
            has_seen_priority: false,
        }
    }

    /// What the next request asks for.
    pub fn next(&self) -> Option<ServiceTier> {
        let skips_flex = || self.schedule.is_hurried() || clock::now() < self.resting_until;
        self.wanted
            .filter(|&tier| tier != ServiceTier::Flex || !skips_flex())
    }

    /// The tier at which the next call will probably be billed.
    pub fn expected(&self) -> Tier {
        match self.next() {
            Some(ServiceTier::Flex) if self.has_tier_prices => Tier::Flex,
            _ => self.dearest(),
        }
    }

    /// The dearest at which it could be. A provider may serve flex as standard.
    pub fn dearest(&self) -> Tier {
        let is_priority = self.has_seen_priority || self.wanted == Some(ServiceTier::Priority);
        if is_priority && self.has_tier_prices {
            Tier::Priority
        } else {
            Tier::Standard
        }
    }

    pub fn flex_timeout(&self) -> Duration {
        FLEX_TIMEOUT.min(self.schedule.night_left() / MOST_OF_THE_TIME_LEFT)
    }

    /// The tier of a response that calls its own `named`.
    pub fn note_response(&mut self, named: &str) -> Tier {
        let tier = match named.to_lowercase().as_str() {
            _ if !self.has_tier_prices => Tier::Standard,
            "flex" => Tier::Flex,
            "priority" | "fast" => Tier::Priority,
            "" => self.dearest(),
            _ => Tier::Standard,
        };
        self.has_seen_priority |= tier == Tier::Priority;
        tier
    }

    pub fn note_flex_answer(&mut self) {
        self.schedule.note_slow_tier();
        self.refusals = 0;
        self.rests = 0;
        self.resting_until = Duration::ZERO;
    }

    /// After a few of these in a row, calls go to the standard tier for a while.
    pub fn note_no_room(&mut self) {
        self.refusals += 1;
        let now = clock::now();
        if self.refusals >= REFUSALS_BEFORE_A_REST && now >= self.resting_until {
            self.resting_until = now + FIRST_REST * 2u32.pow(self.rests.min(MOST_DOUBLINGS));
            self.rests += 1;
        }
    }

    /// Asks for no tier any more. False if none was being asked for.
    pub fn give_up(&mut self) -> bool {
        self.wanted.take().is_some()
    }
}

/// Whether flex had no room for a request. An ordinary rate limit says how long to wait.
pub fn is_out_of_room(refusal: &Refusal) -> bool {
    let words = refusal.body.to_lowercase();
    let blames_the_tier = Complaint::new(&words).is_about(Feature::ServiceTier)
        || words.contains("resource unavailable")
        || words.contains("resource_unavailable");
    match refusal.status {
        429 => !refusal.is_out_of_credit() && (blames_the_tier || refusal.pause().is_none()),
        498 | 503 => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn tiers(provider: &str, is_unattended: bool) -> Tiers {
        let provider = Settings::default().provider(provider).unwrap();
        Tiers::new(&provider, Schedule::new(None, is_unattended).into())
    }

    #[test]
    fn flex_is_the_default_only_where_it_is_cheaper_and_nobody_waits() {
        assert_eq!(tiers("gemini", true).next(), Some(ServiceTier::Flex));
        assert_eq!(tiers("gemini", false).next(), None);
        assert_eq!(tiers("deepseek", true).next(), None);
        assert_eq!(
            tiers("deepseek", true).note_response("flex"),
            Tier::Standard
        );
    }

    #[test]
    fn flex_rests_after_three_refusals_and_a_late_answer_brings_it_back() {
        let mut tiers = tiers("openai", true);
        for _ in 0..3 {
            assert_eq!(tiers.next(), Some(ServiceTier::Flex));
            tiers.note_no_room();
        }
        assert_eq!(tiers.next(), None);
        tiers.note_flex_answer();
        assert_eq!(tiers.next(), Some(ServiceTier::Flex));
    }
}
