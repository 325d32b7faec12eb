//! The two parts of a `SKILL.md`, split without changing a byte.

use serde_json::{Map, Value};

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
        let mark = text.len() - text.trim_start_matches('\u{feff}').len();
        let (mut at, mut opened) = (mark, None);
        for line in text[mark..].split_inclusive('\n') {
            let end = at + line.len();
            match (opened, line.trim_end()) {
                (Some(start), "---") => {
                    return Self {
                        head: &text[..end],
                        yaml: Some(&text[start..at]),
                        body: &text[end..],
                    };
                }
                (None, "---") => opened = Some(end),
                (None, "") | (Some(_), _) => {}
                (None, _) => break,
            }
            at = end;
        }
        Self {
            head: &text[..mark],
            yaml: None,
            body: &text[mark..],
        }
    }

    pub fn is_unclosed(&self) -> bool {
        self.yaml.is_none()
            && self
                .body
                .trim_start()
                .lines()
                .next()
                .is_some_and(|line| line.trim_end() == "---")
    }

    /// The frontmatter as strict YAML reads it.
    pub fn strict_fields(&self) -> Result<Map<String, Value>, Box<serde_saphyr::Error>> {
        let fields: Option<_> = crate::formats::yaml::parse(self.yaml.unwrap_or_default())?;
        Ok(fields.unwrap_or_default())
    }

    /// The frontmatter as forgiving agents read it: where YAML rejects it, each `key: rest of the line`.
    pub fn fields(&self) -> Map<String, Value> {
        self.strict_fields().unwrap_or_else(|_| {
            let pairs = self
                .yaml
                .unwrap_or_default()
                .lines()
                .filter_map(|line| line.split_once(':'));
            pairs
                .map(|(key, value)| (key.trim().to_owned(), value.trim().into()))
                .collect()
        })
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

    /// The whole text with a top-level frontmatter `key` set to `value`, and every other line as it was.
    pub fn with_field(&self, key: &str, value: &str) -> String {
        let end = self.line_end();
        let entry = format!("{key}: {}{end}", Value::from(value));
        let Some(yaml) = self.yaml else {
            return format!("{}---{end}{entry}---{end}{}", self.head, self.body);
        };
        let mut lines: Vec<&str> = yaml.split_inclusive('\n').collect();
        let first = lines
            .iter()
            .position(|line| line.split(':').next() == Some(key))
            .unwrap_or(lines.len());
        let continued = lines
            .iter()
            .skip(first + 1)
            .take_while(|line| line.starts_with(char::is_whitespace))
            .count();
        lines.splice(
            first..lines.len().min(first + 1 + continued),
            [entry.as_str()],
        );
        let closing = self.head.rfind("---").unwrap_or_default();
        [
            &self.head[..closing - yaml.len()],
            &lines.concat(),
            &self.head[closing..],
            self.body,
        ]
        .concat()
    }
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
            prop_assert!(document.yaml.is_none_or(|yaml| document.head.contains(yaml) && document.head.trim_end().ends_with("---")));
        }

        #[test]
        fn a_field_is_set_and_the_rest_stays(value in "\\PC*", body in "[a\n-]{0,20}", end in "\r?\n") {
            let text = format!("---\ndescription: >\n  old\n  text\nname: a\n---\n{body}").replace('\n', &end);
            let changed = Document::split(&text).with_field("description", &value);
            let (document, rest) = (Document::split(&changed), &text[text.find("name: a").unwrap()..]);
            prop_assert_eq!(document.description(), value);
            prop_assert!(changed.ends_with(rest));
        }
    }
}
