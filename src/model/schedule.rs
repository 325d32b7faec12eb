//! How much time a command has, and so what it can afford to wait for.

use std::cell::Cell;
use std::time::Duration;

use crate::process::clock;

/// How long a command that nobody waits for may take to save money, if it has no `--max-time`.
const NIGHT: Duration = Duration::from_secs(8 * 3600);

/// Its times are on the clock that stands still while the process is stopped.
#[derive(Default)]
pub struct Schedule {
    start: Duration,
    /// From `--max-time`.
    end: Option<Duration>,
    /// Whether nobody is waiting for the result.
    is_unattended: bool,
    uses_slow_tier: Cell<bool>,
    is_hurried: Cell<bool>,
    paused_until: Cell<Duration>,
    paused: Cell<Duration>,
}

impl Schedule {
    pub fn new(time_allowed: Option<Duration>, is_unattended: bool) -> Self {
        let start = clock::now();
        Self {
            start,
            end: time_allowed.map(|time| start + time),
            is_unattended,
            ..Self::default()
        }
    }

    pub fn is_unattended(&self) -> bool {
        self.is_unattended
    }

    /// `None` if the command has no time limit.
    pub fn time_left(&self) -> Option<Duration> {
        self.end.map(|end| end.saturating_sub(clock::now()))
    }

    /// The time in which it should end, though without `--max-time` nothing stops it then.
    pub fn night_left(&self) -> Duration {
        let end = self.end.unwrap_or(self.start + NIGHT);
        end.saturating_sub(clock::now())
    }

    /// Whether it may sit out a pause of this length, such as a subscription's limit.
    pub(super) fn can_wait(&self, pause: Duration) -> bool {
        (self.is_unattended || self.end.is_some()) && pause < self.night_left()
    }

    pub(super) fn note_pause(&self, pause: Duration) {
        let now = clock::now();
        // Calls that wait side by side count once.
        let added = (now + pause).saturating_sub(self.paused_until.get().max(now));
        self.paused.update(|paused| paused + added);
        self.paused_until.update(|until| until.max(now + pause));
    }

    /// All the time that went on such pauses, which says nothing of a model's speed.
    pub fn paused(&self) -> Duration {
        self.paused.get()
    }

    pub(super) fn note_slow_tier(&self) {
        self.uses_slow_tier.set(true);
    }

    /// Whether calls must go to the standard tier. The last third of the time is always kept for it.
    pub(super) fn is_hurried(&self) -> bool {
        self.is_hurried.get() || 2 * self.night_left() < clock::now().saturating_sub(self.start)
    }

    /// Leaves the slow tier if `work`, at its speed, would not be done in time. Says if it did.
    pub fn hurry_for(&self, work: Duration) -> bool {
        let is_late = self.uses_slow_tier.get() && !self.is_hurried() && work > self.night_left();
        if is_late {
            self.is_hurried.set(true);
        }
        is_late
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn only_an_unattended_command_or_one_with_the_time_waits() {
        assert!(!Schedule::new(None, false).can_wait(HOUR));
        assert!(Schedule::new(None, true).can_wait(5 * HOUR));
        assert!(!Schedule::new(None, true).can_wait(48 * HOUR));
        assert!(Schedule::new(Some(72 * HOUR), false).can_wait(48 * HOUR));
        assert!(!Schedule::new(Some(HOUR), true).can_wait(2 * HOUR));
    }

    #[test]
    fn the_slow_tier_is_left_once_the_work_would_outlast_the_night() {
        let schedule = Schedule::new(None, true);
        schedule.note_slow_tier();
        assert!(!schedule.hurry_for(7 * HOUR));
        assert!(schedule.hurry_for(9 * HOUR));
        assert!(schedule.is_hurried());
    }
}
