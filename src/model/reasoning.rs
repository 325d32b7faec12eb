//! Separates a model's answer from its reasoning, however the two arrive.
//!
//! Reasoning comes in tags, in the channels of gpt-oss, or in a field of its own. Two mistakes must
//! be avoided: grading reasoning as the answer, and cutting an answer that only mentions a marker.
//! Where there is reasoning and no answer can be told from it, nothing is graded.

use std::sync::LazyLock;

use regex::Regex;

use super::request::Request;
use crate::text::pattern;

const NO_ANSWER: &str = "the reply holds reasoning, but no answer that can be told from it. If \
    this happens often, check the server's reasoning parser and chat template";

struct Tag {
    open: &'static str,
    close: &'static str,
    /// Some model has it as a token of its own. The others are also formats that people ask for.
    is_token: bool,
}

const fn tag(open: &'static str, close: &'static str, is_token: bool) -> Tag {
    Tag {
        open,
        close,
        is_token,
    }
}

const TAGS: [Tag; 10] = [
    tag("<think>", "</think>", true),
    tag("<seed:think>", "</seed:think>", true),
    tag("[THINK]", "[/THINK]", true),
    tag("◁think▷", "◁/think▷", true),
    tag("<|channel>", "<channel|>", true),
    tag("<|START_THINKING|>", "<|END_THINKING|>", true),
    tag("<|begin_of_thought|>", "<|end_of_thought|>", true),
    tag("<thought>", "</thought>", false),
    tag("<thinking>", "</thinking>", false),
    tag("<reasoning>", "</reasoning>", false),
];

/// What a model sent.
#[derive(Default)]
pub struct Raw<'a> {
    pub content: &'a str,
    /// What the server itself set apart as reasoning.
    pub reasoning: &'a str,
    pub is_cut_off: bool,
}

/// The answer alone. It is an error if the model finished, and sent nothing but reasoning.
pub fn answer_in(raw: &Raw, request: &Request) -> Result<String, &'static str> {
    let content = raw.content.trim().trim_start_matches('\u{feff}');
    let reasoning = raw.reasoning.trim();
    let answer = if content.is_empty() {
        misfiled_answer(reasoning, request)
    } else {
        without_reasoning(content, request).unwrap_or_else(|| content.to_owned())
    };
    let sent_something = !content.is_empty() || !reasoning.is_empty();
    if answer.is_empty() && sent_something && !raw.is_cut_off {
        return Err(NO_ANSWER);
    }
    Ok(answer)
}

/// A server that misses the end of the reasoning puts the answer in the same field.
fn misfiled_answer(reasoning: &str, request: &Request) -> String {
    // A schema leaves the model no way to write the closing tag.
    let is_json = serde_json::from_str::<serde_json::Map<_, _>>(reasoning).is_ok();
    if is_json && request.schema.is_some() {
        return reasoning.to_owned();
    }
    if let Some(answer) = without_reasoning(reasoning, request) {
        return answer;
    }
    // This text is known to start as reasoning, so a closing tag ends that wherever it stands.
    let mut ends = TAGS.iter().filter_map(|tag| end_of_block(reasoning, tag));
    ends.next().unwrap_or_default().trim().to_owned()
}

/// `None` if the text holds no reasoning.
fn without_reasoning(text: &str, request: &Request) -> Option<String> {
    if let Some(answer) = final_channel(text).or_else(|| stripped_final_channel(text)) {
        return Some(answer.trim().to_owned());
    }
    let present: Vec<&Tag> = TAGS
        .iter()
        .filter(|tag| text.contains(tag.open) || text.contains(tag.close))
        .collect();
    let mut tags = present.clone();
    tags.retain(|tag| !is_asked_for(tag, request));
    // Nobody asks for a closing tag alone, so that one always counts.
    let after_start = after_leading_blocks(text, &tags).or_else(|| {
        present
            .iter()
            .find_map(|tag| after_lone_closing_tag(text, tag))
    });
    let mut answer = after_start.unwrap_or(text).to_owned();
    for tag in tags.iter().filter(|tag| tag.is_token) {
        // A model that has been reasoning may go on with it, and close it again.
        while after_start.is_some()
            && let Some(rest) = after_lone_closing_tag(&answer, tag)
        {
            answer = rest.to_owned();
        }
        answer = without_later_blocks(&answer, tag);
    }
    (answer.len() < text.len()).then(|| answer.trim().to_owned())
}

/// Whether the tag is a format that the skill or the case wants, and so a part of the answer.
fn is_asked_for(tag: &Tag, request: &Request) -> bool {
    // A request for JSON quotes other people's text, and asks for no tags itself.
    if request.schema.is_some() {
        return false;
    }
    let name = tag.open.trim_matches(['<', '>']);
    let in_words = format!("{name} tag");
    let names_tag = |text: &str| text.contains(tag.open) || text.contains(&in_words);
    if !tag.is_token {
        return names_tag(&request.system) || names_tag(&request.prompt);
    }
    // A model writes its own token unasked, even where the skill forbids it.
    let mut sentences = request.system.split(['.', '\n']);
    sentences.any(|sentence| names_tag(sentence) && !forbids(sentence))
}

fn forbids(sentence: &str) -> bool {
    // `t` is what is left of `don't`.
    let negations = [
        "no", "not", "t", "never", "without", "avoid", "omit", "strip", "remove", "ignore",
        "delete",
    ];
    let words = crate::words::split(sentence);
    words.iter().any(|word| negations.contains(&word.as_str()))
}

/// What follows the blocks with which the text starts. Nothing follows one that is never closed.
fn after_leading_blocks<'a>(text: &'a str, tags: &[&Tag]) -> Option<&'a str> {
    let mut rest = text;
    while let Some(tag) = tags.iter().find(|tag| rest.starts_with(tag.open)) {
        rest = end_of_block(rest, tag).unwrap_or_default().trim_start();
    }
    (rest.len() < text.len()).then_some(rest)
}

/// What follows the first closing tag that is not quoted.
fn end_of_block<'a>(text: &'a str, tag: &Tag) -> Option<&'a str> {
    text.match_indices(tag.close)
        .map(|(at, _)| Place::of(text, at, tag.close))
        .find(|place| !place.is_quoted())
        .map(|place| place.after)
}

/// Many chat templates write the opening tag themselves, so the model sends only the closing one.
fn after_lone_closing_tag<'a>(text: &'a str, tag: &Tag) -> Option<&'a str> {
    let place = places_outside_code(text, tag.close).find(Place::ends_reasoning)?;
    let is_lone = places_outside_code(place.before, tag.open).next().is_none();
    is_lone.then_some(place.after)
}

/// Removes each closed block that starts a line. A model may go back to reasoning in mid-answer.
fn without_later_blocks(text: &str, tag: &Tag) -> String {
    let mut kept = String::new();
    let mut kept_up_to = 0;
    for place in places_outside_code(text, tag.open) {
        let start = place.before.len();
        if start < kept_up_to || !place.before.ends_with('\n') {
            continue;
        }
        let Some(after) = end_of_block(place.after, tag) else {
            break;
        };
        kept += &text[kept_up_to..start];
        kept_up_to = text.len() - after.trim_start().len();
    }
    kept + &text[kept_up_to..]
}

/// The `final` channel of gpt-oss's Harmony format. It is empty if there are only other channels.
fn final_channel(text: &str) -> Option<&str> {
    const CHANNEL: &str = "<|channel|>";
    let starts_with_marker = text.starts_with(CHANNEL) || text.starts_with("<|start|>");
    let header = if starts_with_marker {
        let mut places = text.match_indices(CHANNEL);
        places.find_map(|(at, _)| text[at + CHANNEL.len()..].strip_prefix("final"))
    } else {
        places_outside_code(text, CHANNEL)
            .filter(|place| !place.before.ends_with(' '))
            .find_map(|place| place.after.strip_prefix("final"))
    };
    let Some((_, message)) = header.and_then(|header| header.split_once("<|message|>")) else {
        return starts_with_marker.then_some("");
    };
    let ends = ["<|return|>", "<|end|>"];
    let length = ends.iter().filter_map(|end| message.find(end)).min();
    Some(&message[..length.unwrap_or(message.len())])
}

/// The same once a server has dropped the markers: `analysisWe must...assistantfinalHello`.
fn stripped_final_channel(text: &str) -> Option<&str> {
    const FINAL: &str = "assistantfinal";
    // A channel's name runs into the first word of a sentence. Gemma's is on a line of its own.
    static OTHER_CHANNEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x-u) ^ (assistant)? (analysis|commentary)
                       ( (We|I|The|User|They|This|Need|Let|Let's|Okay|Ok|First|So) [\ ,:'] | \ to= )
                   | ^ thought \n",
        )
    });
    let channels = ["analysis", "commentary", "assistantanalysis", FINAL];
    let place = if channels.iter().any(|channel| text.starts_with(channel)) {
        text.find(FINAL).map(|at| Place::of(text, at, FINAL))
    } else {
        places_outside_code(text, FINAL).find(|place| !place.before.ends_with(' '))
    };
    let Some(Place { after, .. }) = place else {
        let may_be_channel = text.starts_with(['a', 'c', 't']);
        return (may_be_channel && OTHER_CHANNEL.is_match(text)).then_some("");
    };
    // The header of a reply in JSON also names its format.
    let json = after.trim_start().strip_prefix("json");
    Some(
        json.filter(|json| json.starts_with(['{', '[']))
            .unwrap_or(after),
    )
}

/// The text on both sides of a marker.
struct Place<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> Place<'a> {
    fn of(text: &'a str, at: usize, marker: &str) -> Self {
        Self {
            before: &text[..at],
            after: &text[at + marker.len()..],
        }
    }

    fn is_quoted(&self) -> bool {
        let is_between = |quote| self.before.ends_with(quote) && self.after.starts_with(quote);
        let is_between_fences = self.before.ends_with("```") && self.after.starts_with("```");
        ['`', '"', '\''].into_iter().any(is_between) && !is_between_fences
    }

    /// Whether a closing tag here ends reasoning, and is not just a word in a sentence.
    fn ends_reasoning(&self) -> bool {
        if self.after.is_empty() {
            return !self.before.ends_with(' ');
        }
        let ends_line = self
            .after
            .trim_start_matches([' ', '\t', '\r'])
            .starts_with('\n');
        let follows_sentence =
            self.before.is_empty() || self.before.ends_with(['.', '?', '!', '\n', '。']);
        let runs_into_answer = !self.after.starts_with([' ', ',', '.', ';', ':', ')']);
        ends_line || follows_sentence && runs_into_answer
    }
}

/// Each place of `marker` that is neither in quotes nor in a closed block of code.
fn places_outside_code<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = Place<'a>> {
    let fences: Vec<usize> = text.match_indices("```").map(|(at, _)| at).collect();
    let is_in_code = move |at: usize| {
        let fences_before = fences.partition_point(|&fence| fence < at);
        // With an odd number of fences, one was left open, and none can be relied on.
        fences_before % 2 == 1 && fences.len().is_multiple_of(2)
    };
    text.match_indices(marker)
        .filter(move |(at, _)| !is_in_code(*at))
        .map(move |(at, _)| Place::of(text, at, marker))
        .filter(|place| !place.is_quoted())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(content: &str, reasoning: &str, request: &Request) -> Option<String> {
        let raw = Raw {
            content,
            reasoning,
            is_cut_off: false,
        };
        answer_in(&raw, request).ok()
    }

    #[test]
    fn reasoning_is_removed_in_every_form() {
        for content in [
            "<think>Hmm</think>Hello",
            "<think>Is `</think>` the end?</think>\n<think>Yes</think> Hello",
            "Hmm\n</think>\n\nHello",
            "Hmm </think> \r\nHello",
            "Hmm, a greeting.</think>Hello",
            "Hello\n<think>Was that right?</think>",
            "<thought>Hmm</thought>Hello",
            "<reasoning>Hmm</reasoning>Hello",
            "[THINK]Hmm[/THINK]Hello",
            "<|channel>thought\nHmm<channel|>Hello",
            "<|channel|>analysis<|message|>Hmm<|end|>\
             <|start|>assistant<|channel|>final<|message|>Hello<|return|>",
            "Hmm<|end|><|start|>assistant<|channel|>final <|constrain|>text<|message|>Hello",
            "analysisUser says hi.assistantfinalHello",
            "analysis Hmm. assistantfinal Hello",
            "Hmm.assistantfinalHello",
        ] {
            let request = Request::default();
            assert_eq!(answer(content, "", &request).unwrap(), "Hello", "{content}");
            assert_eq!(answer("", content, &request).unwrap(), "Hello", "{content}");
        }
    }

    #[test]
    fn an_answer_that_mentions_a_marker_stays_whole() {
        for content in [
            "The tag </think> ends the reasoning.",
            "It ends with </think>",
            "Write `</think>`\nand go on.",
            "Like so:\n```\nHmm\n</think>\n```\nDone.",
            "Wrap it as <think>this</think>\nand go on.",
            "The marker <|channel|>final<|message|> starts the answer.",
            "You may see assistantfinal in the text.",
            "analysis shows a loss",
            "analysisResult = run()",
        ] {
            assert_eq!(answer(content, "", &Request::default()).unwrap(), content);
        }
    }

    #[test]
    fn a_tag_that_the_skill_asks_for_is_part_of_the_answer() {
        let request = Request {
            system: "Explain yourself in <thought> tags first.".into(),
            ..Request::default()
        };
        let wanted = "<thought>Why</thought>\nHello";
        let content = format!("<think>Hmm</think>{wanted}");
        assert_eq!(answer(&content, "", &request).unwrap(), wanted);
    }

    #[test]
    fn a_skill_that_forbids_a_reasoning_tag_does_not_ask_for_it() {
        let request = Request {
            system: "Don't print <think> blocks.".into(),
            ..Request::default()
        };
        assert_eq!(answer("<think>Hmm</think>Hi", "", &request).unwrap(), "Hi");
    }

    #[test]
    fn reasoning_alone_is_an_error_unless_the_reply_was_cut_off() {
        for (content, reasoning) in [
            ("", "Hmm"),
            ("<think>Hmm", ""),
            ("<think>Hmm</think>", ""),
            ("<|channel|>analysis<|message|>Hmm", ""),
            ("analysisWe need to greet.", ""),
        ] {
            let request = Request::default();
            assert_eq!(answer(content, reasoning, &request), None, "{content}");
            let cut_off = Raw {
                content,
                reasoning,
                is_cut_off: true,
            };
            assert_eq!(answer_in(&cut_off, &request).unwrap(), "");
        }
        assert_eq!(answer(" ", "", &Request::default()).unwrap(), "");
    }

    #[test]
    fn json_that_was_asked_for_is_found_in_the_reasoning_field() {
        let request = Request {
            schema: Some(serde_json::json!({})),
            ..Request::default()
        };
        assert_eq!(answer("", r#"{"a": 1}"#, &request).unwrap(), r#"{"a": 1}"#);
        assert_eq!(answer("", r#"Maybe {"a": 1}"#, &request), None);
    }
}
