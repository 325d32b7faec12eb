//! JSON as models and people write it.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::secrets;

/// Every outermost JSON object in `text`, whatever prose or code fences lie between them.
pub fn objects(text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(start) = text[from..].find('{').map(|at| from + at) {
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        from = start + 1;
        if let Some(Ok(object)) = stream.next() {
            from = start + stream.byte_offset();
            found.push(object);
        }
    }
    found
}

/// Each non-blank line of a JSON Lines file, with its line number.
pub fn lines<T: DeserializeOwned>(text: &str, path: &Path) -> Result<Vec<(usize, T)>> {
    let mut values = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        if line.trim().is_empty() {
            continue;
        }
        let value = serde_json::from_str(line).map_err(|error| {
            let file = path.display();
            anyhow!("{file}:{number}: {error}; each line must hold one JSON object")
        })?;
        values.push((number, value));
    }
    Ok(values)
}

pub fn read<T: DeserializeOwned>(path: &Path, max_mb: u64) -> Result<T> {
    serde_json::from_str(&crate::file_io::read(path, max_mb)?).map_err(|error| {
        let kind = if error.is_data() {
            ""
        } else {
            "this is not valid JSON: "
        };
        anyhow!("{}:{}: {kind}{error}", path.display(), error.line())
    })
}

/// A string as it is, nothing for null, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Reads a field as [`plain`] does: a model without a schema may give a number or a null for text.
pub fn as_text<'de, D: serde::Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    serde::Deserialize::deserialize(field).map(|value| plain(&value))
}

/// The JSON Schema of an object with exactly these properties, as providers' strict modes want it.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<&String> = properties
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys())
        .collect();
    serde_json::json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// Prints `value` as one line of JSON that holds no key, and that cannot steer a terminal.
pub fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(&mut *out, SafeToPrint);
    value.serialize(&mut serializer)?;
    writeln!(out)
}

/// JSON itself asks only for the characters below U+0020 to be escaped.
struct SafeToPrint;

impl serde_json::ser::Formatter for SafeToPrint {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        let fragment = secrets::hide(fragment);
        let mut written = 0;
        for (at, found) in
            fragment.match_indices(|c| crate::text::steers(c) || crate::text::is_zero_width(c))
        {
            out.write_all(fragment[written..at].as_bytes())?;
            for unit in found.encode_utf16() {
                write!(out, "\\u{unit:04x}")?;
            }
            written = at + found.len();
        }
        out.write_all(fragment[written..].as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_json_escapes_what_steers_a_terminal_and_loses_nothing() {
        let value = serde_json::json!({"a\u{9b}": "\x1b \x7f \u{202e} \u{e0041} end"});
        let mut printed = Vec::new();
        write_line(&mut printed, &value).unwrap();
        assert!(printed.is_ascii() && !printed.contains(&0x7f));
        assert_eq!(serde_json::from_slice::<Value>(&printed).unwrap(), value);
    }
}
