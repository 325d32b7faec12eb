//! One of promptfoo's tests, seen together with the config's `defaultTest`.

use serde_json::Value;

use crate::formats::json::plain;
use crate::suite::loose::as_list;

/// These are applied, are named elsewhere, or change no request and no verdict.
const KNOWN_KEYS: [&str; 7] = [
    "description",
    "metadata",
    "vars",
    "assert",
    "options",
    "threshold",
    "providerOutput",
];
const KNOWN_OPTIONS: [&str; 8] = [
    "prefix",
    "suffix",
    "transform",
    "postprocess",
    "transformVars",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "runSerially",
];

pub struct Test<'a> {
    pub own: &'a Value,
    pub defaults: &'a Value,
}

impl<'a> Test<'a> {
    pub fn field(&self, name: &str) -> &'a Value {
        self.own.get(name).unwrap_or(&self.defaults[name])
    }

    pub fn option(&self, name: &str) -> &'a Value {
        let own = self.own["options"].get(name);
        own.unwrap_or(&self.defaults["options"][name])
    }

    /// Unlike other options, an empty prefix or suffix does not switch the default one off.
    pub fn affix(&self, name: &str) -> String {
        let own = plain(&self.own["options"][name]);
        if own.is_empty() {
            plain(&self.defaults["options"][name])
        } else {
            own
        }
    }

    pub fn assertions(&self) -> Vec<&'a Value> {
        let mut assertions = Vec::new();
        // promptfoo reads this option from the test alone.
        if self.own["options"]["disableDefaultAsserts"] != true {
            assertions.extend(as_list(&self.defaults["assert"]));
        }
        assertions.extend(as_list(&self.own["assert"]));
        assertions
    }

    /// Whether code changes the output before the assertions see it.
    pub fn is_transformed(&self) -> bool {
        !self.option("transform").is_null() || !self.option("postprocess").is_null()
    }

    /// The keys and options that nothing here acts on, including any that promptfoo may add.
    pub fn unknown_keys(&self) -> Vec<String> {
        let mut unknown = Vec::new();
        for layer in [self.defaults, self.own] {
            unknown.extend(keys_but(layer, &KNOWN_KEYS).map(str::to_owned));
            let options = keys_but(&layer["options"], &KNOWN_OPTIONS);
            unknown.extend(options.map(|name| format!("options.{name}")));
        }
        unknown
    }
}

pub fn keys_but<'a>(object: &'a Value, known: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let keys = object.as_object().into_iter().flat_map(|it| it.keys());
    keys.map(String::as_str).filter(|key| !known.contains(key))
}
