//! Takes out of a `SKILL.md` what it would permit itself.
//!
//! Claude Code honours a skill's `allowed-tools` and `hooks` without asking, even in a folder that
//! was never trusted. A skill under test may come from anyone, or from the proposer.

use std::rc::Rc;

use serde_json::Value;

use crate::skill::Document;

/// No key can grant anything without one of these in it.
const SIGNS: [&str; 3] = ["allowed", "hooks", "\\"];

pub fn without_grants(text: &Rc<str>) -> Rc<str> {
    let document = Document::split(text);
    if document.yaml.is_none() && text.trim_start_matches(is_blank).starts_with("---") {
        // Claude Code is less strict about fences, so it is given frontmatter that ends at once.
        return format!("---\n# No fields\n---\n{text}").into();
    }
    let head = document.head.to_lowercase();
    if !SIGNS.iter().any(|sign| head.contains(sign)) {
        return text.clone();
    }
    // It is written anew, as JSON on one line a field, so that no parser can find more in it.
    let mut lines = String::from("---\n# Without grants\n");
    for (key, value) in document.fields() {
        if is_harmless(&key) {
            lines += &format!("{key}: {}\n", on_one_line(&value));
        }
    }
    format!("{lines}---\n{}", document.body).into()
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{feff}'
}

fn is_harmless(key: &str) -> bool {
    let is_plain = key
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    let key = key.to_lowercase();
    is_plain && !key.starts_with("allowed") && key != "hooks"
}

/// JSON with nothing in it that could pass for a fence or the end of a line.
fn on_one_line(value: &Value) -> String {
    let mut line = value.to_string().replace("---", r"-\u002d-");
    for end in ['\u{85}', '\u{2028}', '\u{2029}'] {
        line = line.replace(end, &format!("\\u{:04x}", end as u32));
    }
    line
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn grants_go_however_they_are_spelled_and_all_else_stays() {
        for yaml in [
            "description: a --- b\nallowed-tools:\n  - Bash\nhooks:\n  Stop: []",
            "{description: a --- b, allowed-tools: Bash}",
            "description: a --- b\n\"\\x61llowed-tools\": Bash",
        ] {
            let text = without_grants(&format!("---\n{yaml}\n---\nBody").into());
            let document = Document::split(&text);
            let fields = document.strict_fields().unwrap();
            assert_eq!(json!(fields), json!({"description": "a --- b"}), "{yaml}");
            assert_eq!(document.body, "Body");
        }
    }

    #[test]
    fn a_skill_that_grants_nothing_is_left_as_it_is() {
        let text = "---\nname: demo # ours\n---\nHooks are allowed.".into();
        assert_eq!(without_grants(&text), text);
    }

    #[test]
    fn frontmatter_with_a_doubtful_end_becomes_text() {
        let doubtful = "---\nallowed-tools: Bash\n--- Body";
        let text = without_grants(&doubtful.into());
        assert_eq!(Document::split(&text).body, doubtful);
    }
}
