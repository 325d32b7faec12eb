//! A clock that stands still while this process is stopped, as by Ctrl-Z.
//!
//! A reply or a child's exit that arrives during a stop is only seen afterwards. By the wall clock
//! it would be late, and the skill would get the blame.
//!
//! A process is not told that it was stopped. So a thread looks at the time at short intervals, and
//! a long gap between two looks is taken for a stop.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
const MIN_STOP: Duration = Duration::from_millis(200);

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(TICK);
            now();
        }
    });
    Mutex::new(Clock {
        last_look: Instant::now(),
        running_time: Duration::ZERO,
    })
});

struct Clock {
    last_look: Instant,
    running_time: Duration,
}

impl Clock {
    fn look(&mut self, wall_time: Instant) -> Duration {
        let gap = wall_time - self.last_look;
        self.last_look = wall_time;
        if gap < MIN_STOP {
            self.running_time += gap;
        }
        self.running_time
    }
}

/// How long this process has run since the first call.
pub fn now() -> Duration {
    let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
    clock.look(Instant::now())
}

/// The result of `work`, or `None` if it takes more than `limit` of running time.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let end = now().saturating_add(limit);
    let mut work = std::pin::pin!(work);
    let mut left = limit;
    loop {
        if let Ok(result) = tokio::time::timeout(left, &mut work).await {
            return Some(result);
        }
        left = end.checked_sub(now())?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_between_looks_does_not_count() {
        let start = Instant::now();
        let mut clock = Clock {
            last_look: start,
            running_time: Duration::ZERO,
        };
        let hour = Duration::from_secs(3600);
        assert_eq!(clock.look(start + TICK), TICK);
        assert_eq!(clock.look(start + TICK + hour), TICK);
        assert_eq!(clock.look(start + 2 * TICK + hour), 2 * TICK);
    }
}
