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
const BAR_TEMPLATE: &str = "{prefix:.bold} {bar:24} {pos}/{len} {wide_msg}";
const MAX_NAME_BYTES: usize = 40;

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
        for (_, bar) in self.by_skill.take() {
            bar.finish_and_clear();
        }
    }

    /// As [`Self::say`], for any thread.
    pub fn console(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let all = self.all.clone();
        move |line| all.suspend(|| process::say(line))
    }

    pub fn say(&self, line: &str) {
        self.all.suspend(|| process::say(line));
    }

    /// In a log file, a line for every step would drown the rest.
    fn show_as_line(&self, progress: &Progress) {
        let last_line = self.last_line.get();
        if last_line.is_none_or(|last| last.elapsed() >= BETWEEN_PLAIN_LINES) {
            let line = format!(
                "{}/{}, {}",
                progress.done,
                progress.total,
                describe(progress)
            );
            self.note(progress.skill, &line);
        }
    }

    fn show_as_bar(&self, progress: &Progress) {
        let mut bars = self.by_skill.borrow_mut();
        let bar = bars
            .entry(progress.skill.to_owned())
            .or_insert_with(|| self.all.add(new_bar(progress.skill)));
        bar.update(|state| {
            state.set_len(progress.total as u64);
            state.set_pos(progress.done as u64);
        });
        bar.set_message(describe(progress));
        // A bar with a score is a search's, which goes on after this step.
        if progress.score.is_none() && progress.done >= progress.total {
            bar.finish_and_clear();
            bars.remove(progress.skill);
        }
    }
}

impl Watcher for Bars {
    fn note(&self, skill: &str, line: &str) {
        self.last_line.set(Some(Instant::now()));
        tracing::info!(target: crate::logging::SHOWN, "{line}");
        self.say(&format!("{skill}: {line}"));
    }

    fn progress(&self, progress: Progress) {
        if self.all.is_hidden() {
            self.show_as_line(&progress);
        } else {
            self.show_as_bar(&progress);
        }
    }
}

fn new_bar(skill: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR_TEMPLATE).expect("a valid template");
    ProgressBar::no_length()
        .with_style(style)
        .with_prefix(text::one_line(skill, MAX_NAME_BYTES))
}

fn describe(progress: &Progress) -> String {
    let mut state = format!("{} spent, {}", text::usd(progress.usd), progress.activity);
    if let Some(left) = progress.time_left.filter(|left| left.as_secs() > 0) {
        state += &format!(", about {} left", text::duration(left));
    }
    match progress.score {
        Some(score) => format!("estimated score {score:.1}%, {state}"),
        None => state,
    }
}
