//! The two ends of asking a model for JSON: the schema that is sent, and the reading of the reply.

use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::reply::Reply;
use crate::formats::json;

/// Some provider's strict mode refuses each of the first four. The others would send the type's
/// name and its doc comments, which are written for programmers.
const UNSENT_KEYWORDS: [&str; 6] = [
    "format",
    "default",
    "minimum",
    "maximum",
    "title",
    "description",
];

/// A reply that was asked to be a `T`. Not every model obeys a schema, so it may hold none, or
/// several, among prose.
pub struct JsonReply<T> {
    pub reply: Reply,
    asked_for: PhantomData<T>,
}

impl<T: DeserializeOwned> JsonReply<T> {
    pub fn new(reply: Reply) -> Self {
        Self {
            reply,
            asked_for: PhantomData,
        }
    }

    /// The reply, if it is a `T` and nothing else.
    pub fn exact(&self) -> Option<T> {
        serde_json::from_str(&self.reply.text).ok()
    }

    /// Every object in the reply that is a `T`, in order. One that is repeated at once counts once.
    pub fn objects(&self) -> Vec<T> {
        let mut objects = json::objects(&self.reply.text);
        objects.retain(|object| T::deserialize(object).is_ok());
        objects.dedup();
        objects
            .into_iter()
            .filter_map(|object| serde_json::from_value(object).ok())
            .collect()
    }

    /// The items of the list called `name`. Of a reply that was cut off, those that are whole.
    pub fn items(&self, name: &str) -> Vec<Value> {
        let objects = json::objects(&self.reply.text);
        let list = objects.iter().find_map(|object| object[name].as_array());
        // Where the object around the list never closes, its items are the outermost objects.
        list.unwrap_or(&objects).clone()
    }
}

/// The schema of `T` as providers' strict modes want it: no references, every property required,
/// and no others allowed.
pub fn strict_schema<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let generator = settings
        .with_transform(RecursiveTransform(make_strict))
        .into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

fn make_strict(schema: &mut Schema) {
    for keyword in UNSENT_KEYWORDS {
        schema.remove(keyword);
    }
    if let Some(choices) = schema.remove("oneOf") {
        schema.insert("anyOf".into(), choices);
    }
    if let Some(properties) = schema.remove("properties") {
        let strict = json::object_schema(properties);
        *schema = Schema::try_from(strict).expect("an object is a schema");
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    /// Not for the model.
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Order {
        title: String,
        #[serde(default)]
        lines: Vec<Line>,
    }

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Line {
        count: u8,
        note: Option<String>,
    }

    fn saying(text: &str) -> JsonReply<Order> {
        JsonReply::new(Reply {
            text: text.into(),
            ..Reply::default()
        })
    }

    #[test]
    fn a_schema_requires_every_property_at_every_depth_and_allows_no_other() {
        let line = json!({
            "type": "object",
            "properties": {"count": {"type": "integer"}, "note": {"type": ["string", "null"]}},
            "required": ["count", "note"],
            "additionalProperties": false,
        });
        let order = json!({
            "type": "object",
            "properties": {"title": {"type": "string"}, "lines": {"type": "array", "items": line}},
            "required": ["title", "lines"],
            "additionalProperties": false,
        });
        assert_eq!(strict_schema::<Order>(), order);
    }

    #[test]
    fn objects_of_the_right_shape_are_found_among_prose_and_a_repeat_counts_once() {
        let reply = saying(r#"{"title": "a"} {"x": 1}, that is {"title": "a"} or {"title": "b"}"#);
        let titles: Vec<String> = reply.objects().into_iter().map(|it| it.title).collect();
        assert_eq!(titles, ["a", "b"]);
        assert_eq!(reply.exact(), None);
        assert!(saying(r#"{"title": "a"}"#).exact().is_some());
    }

    #[test]
    fn a_list_that_was_cut_off_keeps_its_whole_items() {
        let whole = [json!({"count": 1}), json!({"count": 2})];
        for ending in ["]}", r#", {"cou"#] {
            let text = format!(r#"{{"lines": [{}, {}{ending}"#, whole[0], whole[1]);
            assert_eq!(saying(&text).items("lines"), whole);
        }
    }
}
