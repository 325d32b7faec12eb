//! promptfoo's templates are Nunjucks, which minijinja follows closely.

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::formats::template::render_within_limits;

/// A test's variables, by name.
pub type Vars = Map<String, Value>;

/// A variable that is not set is an error.
pub fn fill(template: &str, vars: &Vars) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let names = templates
        .template_from_str(template)?
        .undeclared_variables(false);
    // A table's column names are lower case here, whatever the template calls them.
    let mut vars = vars.clone();
    for name in names {
        if let Some(value) = vars.get(&name.to_lowercase()).cloned() {
            vars.entry(name).or_insert(value);
        }
    }
    render_within_limits(templates, template, vars)
}

/// The first word of each `{{ expression }}` in `text`, in lower case.
pub fn variables_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    for expression in text.split("{{").skip(1) {
        let mut words = expression.split(|c: char| !c.is_alphanumeric() && c != '_');
        if let Some(name) = words.find(|word| !word.is_empty()) {
            names.push(name.to_lowercase());
        }
    }
    names
}
