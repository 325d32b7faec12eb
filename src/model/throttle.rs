//! How many calls a provider gets at once: halved when it says to slow down, and raised again bit
//! by bit.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

/// What each answered call adds to the limit.
const RECOVERY: f64 = 0.2;

pub struct Throttle {
    pub most: usize,
    slots: Semaphore,
    issued: Cell<usize>,
    limit: Cell<f64>,
    last_cut: Cell<Instant>,
    paused_until: Cell<Instant>,
}

pub struct Slot<'a> {
    throttle: &'a Throttle,
    taken: Instant,
}

impl Throttle {
    pub fn new(most: usize) -> Self {
        let now = Instant::now();
        Self {
            most,
            slots: Semaphore::new(most),
            issued: most.into(),
            limit: (most as f64).into(),
            last_cut: now.into(),
            paused_until: now.into(),
        }
    }

    pub fn is_paused(&self) -> bool {
        Instant::now() < self.paused_until.get()
    }

    /// No call starts until then.
    pub fn pause_for(&self, pause: Duration) {
        self.paused_until
            .update(|until| until.max(Instant::now() + pause));
    }

    pub async fn enter(&self) -> Slot<'_> {
        self.slots
            .acquire()
            .await
            .expect("the semaphore is never closed")
            .forget();
        let mut slot = Slot {
            throttle: self,
            taken: Instant::now(),
        };
        while slot.taken < self.paused_until.get() {
            tokio::time::sleep_until(self.paused_until.get()).await;
            slot.taken = Instant::now();
        }
        slot
    }
}

impl Slot<'_> {
    pub fn answered(&self) {
        let throttle = self.throttle;
        throttle
            .limit
            .update(|limit| (limit + RECOVERY).min(throttle.most as f64));
        if throttle.issued.get() < throttle.limit.get() as usize {
            throttle.issued.update(|issued| issued + 1);
            throttle.slots.add_permits(1);
        }
    }

    /// The calls of one burst are refused together, and count as one.
    pub fn refused(&self, pause: Option<Duration>) {
        let throttle = self.throttle;
        let now = Instant::now();
        throttle.pause_for(pause.unwrap_or_default());
        if self.taken >= throttle.last_cut.get() {
            throttle.last_cut.set(now);
            throttle.limit.update(|limit| (limit / 2.0).max(1.0));
            let excess = throttle
                .issued
                .get()
                .saturating_sub(throttle.limit.get() as usize);
            let forgotten = throttle.slots.forget_permits(excess);
            throttle.issued.update(|issued| issued - forgotten);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if self.throttle.issued.get() > self.throttle.limit.get() as usize {
            self.throttle.issued.update(|issued| issued - 1);
        } else {
            self.throttle.slots.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_burst_of_refusals_halves_the_limit_once() {
        let throttle = Throttle::new(8);
        let burst = [throttle.enter().await, throttle.enter().await];
        for slot in burst {
            slot.refused(None);
        }
        assert_eq!(throttle.slots.available_permits(), 4);
    }
}
