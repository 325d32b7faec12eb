//! The two parts of a `SKILL.md`, split without changing a byte.

use std::ops::Range;

use serde_json::{Map, Value};

const FENCE: &str = "---";

#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    /// Any byte order mark, and the frontmatter with both its fences.
    pub head: &'a str,
    /// What stands between the fences.
    pub yaml: Option<&'a str>,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn split(text: &'a str) -> Self {
        let after_mark = text.len() - text.trim_start_matches('\u{feff}').len();
        let mut line_start = after_mark;
        let mut yaml_start = None;
        for line in text[after_mark..].split_inclusive('\n') {
            let line_end = line_start + line.len();
            match yaml_start {
                Some(start) if is_fence(line) => {
                    return Self {
                        head: &text[..line_end],
                        yaml: Some(&text[start..line_start]),
                        body: &text[line_end..],
                    };
                }
                None if is_fence(line) => yaml_start = Some(line_end),
                // Only blank lines may stand above the frontmatter.
                None if !line.trim_end().is_empty() => break,
                _ => {}
            }
            line_start = line_end;
        }
        Self {
            head: &text[..after_mark],
            yaml: None,
            body: &text[after_mark..],
        }
    }

    /// Whether frontmatter starts and never ends.
    pub fn is_unclosed(&self) -> bool {
        let first_line = self.body.trim_start().lines().next();
        self.yaml.is_none() && first_line.is_some_and(is_fence)
    }

    /// The frontmatter as strict YAML reads it.
    pub fn strict_fields(&self) -> Result<Map<String, Value>, Box<serde_saphyr::Error>> {
        let fields: Option<_> = crate::formats::yaml::parse(self.yaml.unwrap_or_default())?;
        Ok(fields.unwrap_or_default())
    }

    /// The frontmatter as forgiving agents read it: where YAML rejects it, each line is a key, a
    /// colon and a text.
    pub fn fields(&self) -> Map<String, Value> {
        if let Ok(fields) = self.strict_fields() {
            return fields;
        }
        let mut fields = Map::new();
        for line in self.yaml.unwrap_or_default().lines() {
            if let Some((key, value)) = line.split_once(':') {
                fields.insert(key.trim().to_owned(), value.trim().into());
            }
        }
        fields
    }

    pub fn description(&self) -> String {
        self.fields()
            .get("description")
            .map(crate::formats::json::plain)
            .unwrap_or_default()
    }

    /// The line end that most lines have.
    pub fn line_end(&self) -> &'static str {
        let count = |end: &str| self.head.matches(end).count() + self.body.matches(end).count();
        if 2 * count("\r\n") > count("\n") {
            "\r\n"
        } else {
            "\n"
        }
    }

    /// The whole text with the top-level `key` set to `value`, and every other line as it was.
    pub fn with_field(&self, key: &str, value: &str) -> String {
        let end = self.line_end();
        let entry = format!("{key}: {}{end}", Value::from(value));
        let Some(yaml) = self.yaml else {
            return format!("{}---{end}{entry}---{end}{}", self.head, self.body);
        };
        let mut lines: Vec<&str> = yaml.split_inclusive('\n').collect();
        lines.splice(lines_of_field(&lines, key), [entry.as_str()]);
        let closing_start = self.head.rfind(FENCE).unwrap_or_default();
        let opening = &self.head[..closing_start - yaml.len()];
        let closing = &self.head[closing_start..];
        [opening, &lines.concat(), closing, self.body].concat()
    }
}

fn is_fence(line: &str) -> bool {
    line.trim_end() == FENCE
}

/// The line of `key` and the indented ones below it, or else the empty range at the end.
fn lines_of_field(lines: &[&str], key: &str) -> Range<usize> {
    let mut keys = lines.iter().map(|line| line.split(':').next());
    let Some(first) = keys.position(|found| found == Some(key)) else {
        return lines.len()..lines.len();
    };
    let below = lines[first + 1..].iter();
    let continued = below.take_while(|line| line.starts_with(char::is_whitespace));
    first..first + 1 + continued.count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn splitting_loses_no_byte(text in "\u{feff}?(---|--- |----|a: é|[\r\n]|\r\n|\n|.){0,24}") {
            let document = Document::split(&text);
            prop_assert_eq!([document.head, document.body].concat(), text.as_str());
            if let Some(yaml) = document.yaml {
                prop_assert!(document.head.contains(yaml));
                prop_assert!(document.head.trim_end().ends_with("---"));
            }
        }

        #[test]
        fn a_field_is_set_and_the_rest_stays(
            value in "\\PC*",
            body in "[a\n-]{0,20}",
            end in "\r?\n",
        ) {
            let text = format!("---\ndescription: >\n  old\n  text\nname: a\n---\n{body}");
            let text = text.replace('\n', &end);
            let changed = Document::split(&text).with_field("description", &value);
            let rest = &text[text.find("name: a").unwrap()..];
            prop_assert_eq!(Document::split(&changed).description(), value);
            prop_assert!(changed.ends_with(rest));
        }
    }
}
