//! Takes out one paragraph at a time, the longest first, of those that the run began with.

use std::cmp::Reverse;

use futures_util::FutureExt;
use futures_util::future::ok;

use super::proposal::{Proposal, Proposed, Proposer, Training};
use crate::optimize::edit::{Edit, Op};
use crate::optimize::paragraphs::{self, Paragraph};
use crate::optimize::record::Origin;
use crate::skill::Document;
use crate::text;

/// Data and code have no paragraphs that could go one by one.
const PROSE: [&str; 4] = [".md", ".mdx", ".markdown", ".txt"];

pub struct Deletions;

struct Passage<'a> {
    file: &'a str,
    paragraph: Paragraph<'a>,
}

impl Proposer for Deletions {
    fn propose<'a>(&'a self, training: &'a Training<'a>) -> Proposed<'a> {
        let mut passages = passages(training);
        passages.sort_by_key(|passage| Reverse(passage.paragraph.text.len()));
        let proposal = passages
            .iter()
            .find_map(|passage| without(passage, training));
        ok(proposal).boxed_local()
    }
}

fn passages<'a>(training: &Training<'a>) -> Vec<Passage<'a>> {
    let current = training.current;
    let mut passages = Vec::new();
    let mut add = |file: &'a str, body: &'a str| {
        let paragraphs = paragraphs::of(body).into_iter();
        passages.extend(paragraphs.map(|paragraph| Passage { file, paragraph }));
    };
    add(current.main_file(), Document::split(&current.text).body);
    // A file that the model never opens could lose everything at no cost to the score.
    for blob in crate::optimize::editable::linked(current) {
        if let (Some(name), Some(text)) = (blob.real_name.to_str(), blob.exact_text())
            && PROSE.iter().any(|ending| name.ends_with(ending))
        {
            add(name, text);
        }
    }
    passages
}

/// `None` if the passage must stay, or has been tried.
fn without(passage: &Passage, training: &Training) -> Option<Proposal> {
    let Passage { file, paragraph } = passage;
    let guards = training.guards;
    let is_original = training.first.text_of(file)?.contains(paragraph.text);
    if !is_original
        || paragraph
            .protection(&guards.topics, &training.current.text)
            .is_some()
    {
        return None;
    }
    let edit = Edit {
        file: (*file).to_owned(),
        op: Op::Delete,
        find: paragraph.text.into(),
        text: String::new(),
    };
    let hypothesis = format!(
        "The skill does as well without \"{}\"",
        text::one_line(paragraph.text, 80)
    );
    let proposal = Proposal::new(
        Origin::Deletion,
        &hypothesis,
        guards.patch_of(&[edit], training.current),
    );
    let is_open = !training.was_tried(&proposal.key) && training.refusal(&proposal).is_none();
    is_open.then_some(proposal)
}
