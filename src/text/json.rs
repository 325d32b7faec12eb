//! JSON as models and people write it.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Every outermost JSON object in `text`, whatever prose or code fences lie between them.
pub fn objects(text: &str) -> Vec<Value> {
    let (mut found, mut from) = (Vec::new(), 0);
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
    let parse = |(line, number): (&str, usize)| {
        let value = serde_json::from_str(line).map_err(|error| {
            anyhow!(
                "{}:{number}: {error}; each line must hold one JSON object",
                path.display()
            )
        })?;
        Ok((number, value))
    };
    text.lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
        .map(parse)
        .collect()
}

pub fn read<T: DeserializeOwned>(path: &Path, most_mb: u64) -> Result<T> {
    serde_json::from_str(&super::read(path, most_mb)?).map_err(|error| {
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

/// The JSON Schema of an object with exactly these properties, as providers' strict modes want it.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<&String> = properties
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys())
        .collect();
    serde_json::json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
