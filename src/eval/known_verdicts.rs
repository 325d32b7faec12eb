//! Sees to it that the judge is asked about each output once.
//!
//! The judge's reply is stored under a hash of all that it was shown, so the next rollout with the
//! same output finds it in the store, and so does a resumed run.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::Mutex;

use crate::hash;
use crate::model::{Model, Request};

/// For each question to the judge: the rollout that asked it first, and a lock that makes others
/// wait for that answer.
#[derive(Default)]
pub struct KnownVerdicts(RefCell<HashMap<u64, Rc<Asking>>>);

pub struct Asking {
    /// Under which the reply is stored.
    key: u64,
    first_rollout: u64,
    pub turn: Mutex<()>,
}

impl KnownVerdicts {
    pub fn asking(&self, judge: &Model, request: &Request, rollout: &str) -> Rc<Asking> {
        let texts = [&judge.name, &judge.tuning, &request.prompt].map(String::as_bytes);
        let images = request.images.iter().map(|image| image.bytes.as_slice());
        let key = hash::number(texts.into_iter().chain(images));
        let mut known = self.0.borrow_mut();
        let asking = known.entry(key).or_insert_with(|| {
            Rc::new(Asking {
                key,
                first_rollout: hash::number([rollout]),
                turn: Mutex::default(),
            })
        });
        asking.clone()
    }
}

impl Asking {
    pub fn label(&self) -> String {
        format!("{:016x}", self.key)
    }

    /// Whether the verdict counts toward what this rollout cost.
    pub fn is_paid_by(&self, rollout: &str) -> bool {
        self.first_rollout == hash::number([rollout])
    }
}
