//! Bars on a terminal, and plain lines elsewhere.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::eval::{Progress, Watcher};
use crate::model::budget::Budget;
use crate::{process, text};

const BETWEEN_PLAIN_LINES: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Bars {
    all: MultiProgress,
    by_skill: RefCell<HashMap<String, ProgressBar>>,
    last_line: Cell<Option<Instant>>,
    budget: RefCell<Option<Rc<Budget>>>,
}

impl Bars {
    pub fn follow(&self, budget: &Rc<Budget>) {
        self.budget.replace(Some(budget.clone()));
    }

    pub fn budget(&self) -> Option<Rc<Budget>> {
        self.budget.borrow().clone()
    }

    pub fn spent_usd(&self) -> f64 {
        self.budget().map_or(0.0, |budget| budget.spent_usd())
    }

    pub fn clear(&self) {
        self.by_skill
            .borrow_mut()
            .drain()
            .for_each(|(_, bar)| bar.finish_and_clear());
    }

    /// As [`Self::say`], for any thread.
    pub fn console(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let all = self.all.clone();
        move |line| all.suspend(|| process::say(line))
    }

    pub fn say(&self, line: &str) {
        self.all.suspend(|| process::say(line));
    }
}

impl Watcher for Bars {
    fn note(&self, skill: &str, line: &str) {
        self.last_line.set(Some(Instant::now()));
        tracing::info!(target: crate::logging::SHOWN, "{line}");
        self.say(&format!("{skill}: {line}"));
    }

    fn progress(&self, progress: Progress) {
        let Progress {
            skill,
            activity,
            done,
            total,
            score,
            usd,
        } = progress;
        let state = || {
            format!(
                "{}{} spent, {activity}",
                score.map_or(String::new(), |score| format!(
                    "estimated score {score:.1}%, "
                )),
                text::usd(usd)
            )
        };
        if self.all.is_hidden() {
            if self
                .last_line
                .get()
                .is_none_or(|last| last.elapsed() >= BETWEEN_PLAIN_LINES)
            {
                self.note(skill, &format!("{done}/{total}, {}", state()));
            }
            return;
        }
        let mut bars = self.by_skill.borrow_mut();
        let bar = bars.entry(skill.to_owned()).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{prefix:.bold} {bar:24} {pos}/{len} {wide_msg}")
                    .expect("a valid template");
            self.all.add(
                ProgressBar::no_length()
                    .with_style(style)
                    .with_prefix(text::one_line(skill, 40)),
            )
        });
        bar.update(|bar| {
            bar.set_len(total as u64);
            bar.set_pos(done as u64);
        });
        bar.set_message(state());
        if score.is_none() && done >= total {
            bars.remove(skill).inspect(|bar| bar.finish_and_clear());
        }
    }
}
