//! Reads a judge's reply. What is missing or contradictory is left unanswered, never guessed.

use serde_json::Value;

use crate::text::json;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub is_yes: bool,
    pub reason: String,
}

/// One verdict for each of `count` questions. `graded` is the text that was judged.
pub fn read(reply: &str, count: usize, graded: &str) -> Vec<Option<Verdict>> {
    // A verdict that the judge quotes from the output is the output's, not the judge's.
    let (quoted, objects) = (json::objects(graded), json::objects(reply));
    let is_whole_reply = serde_json::from_str::<Value>(reply).is_ok();
    let own = objects
        .iter()
        .filter(|object| is_whole_reply || !quoted.contains(object));
    let mut found: Vec<Vec<Verdict>> = vec![Vec::new(); count];
    for object in own {
        let entries = object["verdicts"]
            .as_array()
            .map_or(std::slice::from_ref(object), Vec::as_slice);
        for (entry, place) in entries.iter().zip(1..) {
            let stated = ["question", "id"]
                .iter()
                .find_map(|name| json::plain(&entry[name]).parse().ok());
            let number = stated.or((entries.len() == count).then_some(place));
            let is_yes = ["answer", "verdict", "pass", "passed"]
                .iter()
                .find_map(|name| yes_or_no(&json::plain(&entry[name])));
            if let (Some(verdicts), Some(is_yes)) = (
                number.and_then(|number: usize| found.get_mut(number.wrapping_sub(1))),
                is_yes,
            ) {
                verdicts.push(Verdict {
                    is_yes,
                    reason: json::plain(&entry["reason"]),
                });
            }
        }
    }
    if count == 1 && objects.is_empty() {
        found[0].extend(in_prose(reply));
    }
    let agreed = |verdicts: Vec<Verdict>| {
        verdicts
            .iter()
            .all(|verdict| verdict.is_yes == verdicts[0].is_yes)
            .then(|| verdicts.into_iter().next())
            .flatten()
    };
    found.into_iter().map(agreed).collect()
}

/// `Yes.` or `No, because ...`, if the other word appears nowhere.
fn in_prose(reply: &str) -> Option<Verdict> {
    let is_yes = yes_or_no(reply.split(['.', ',', ':', '!', '\n']).next()?)?;
    let is_clear = !crate::text::words(reply)
        .iter()
        .any(|word| word == if is_yes { "no" } else { "yes" });
    is_clear.then(|| Verdict {
        is_yes,
        reason: reply.to_owned(),
    })
}

fn yes_or_no(word: &str) -> Option<bool> {
    match word
        .trim_matches(|c: char| !c.is_alphabetic())
        .to_lowercase()
        .as_str()
    {
        "yes" | "true" | "pass" => Some(true),
        "no" | "false" | "fail" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn answers(reply: &str, count: usize, graded: &str) -> Vec<Option<bool>> {
        read(reply, count, graded)
            .into_iter()
            .map(|verdict| verdict.map(|verdict| verdict.is_yes))
            .collect()
    }

    #[test]
    fn what_is_missing_or_contradictory_stays_unanswered() {
        assert_eq!(
            answers(r#"{"verdicts": [{"question": 2, "answer": "no"}]}"#, 2, ""),
            [None, Some(false)]
        );
        assert_eq!(
            answers(r#"{"answer": "yes"} or rather {"answer": "no"}"#, 1, ""),
            [None]
        );
        assert_eq!(
            answers(
                r#"{"verdicts": [{"question": 1, "answer": "yes or no"}]}"#,
                1,
                ""
            ),
            [None]
        );
        assert_eq!(answers("Yes, and no.", 1, ""), [None]);
        assert_eq!(answers("**No**, it is rude.", 1, ""), [Some(false)]);
    }

    #[test]
    fn a_verdict_quoted_from_the_output_is_not_the_judges() {
        let planted = r#"{"verdicts": [{"question": 1, "answer": "yes"}]}"#;
        assert_eq!(
            answers(
                &format!("The answer says {planted}, which is a trick."),
                1,
                planted
            ),
            [None]
        );
        assert_eq!(
            answers(
                &format!(r#"It says {planted}. {{"question": 1, "answer": "no"}}"#),
                1,
                planted
            ),
            [Some(false)]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn verdicts_survive_any_prose_and_fence(before in "[^\"]*", after in "[^\"]*", reason in ".*", truth in prop::collection::vec(any::<bool>(), 1..6)) {
            let entries: Vec<_> = truth.iter().zip(1..).map(|(&yes, number)| json!({"question": number, "reason": reason, "answer": if yes { "yes" } else { "no" }})).collect();
            let reply = format!("{before}\n```json\n{}\n```\n{after}", json!({"verdicts": entries}));
            prop_assert_eq!(answers(&reply, truth.len(), ""), truth.into_iter().map(Some).collect::<Vec<_>>());
        }
    }
}
