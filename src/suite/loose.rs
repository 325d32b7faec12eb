//! Reads the loosely typed values that suites hold.

use serde_json::Value;

/// A list's items. Any other value is a list of one, and null a list of none.
pub fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// The first field that `object` has of these spellings, or else null.
pub fn first_field<'a>(object: &'a Value, names: &[&str]) -> &'a Value {
    let found = names.iter().find_map(|name| object.get(name));
    found.unwrap_or(&Value::Null)
}
