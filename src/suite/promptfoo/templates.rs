//! promptfoo's templates are Nunjucks, which minijinja follows closely.

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::formats::template::render_within_limits;

/// A test's variables, by name.
pub type Vars = Map<String, Value>;

/// To print a variable that is not set is an error, but `{% if name %}` may ask for it.
pub fn fill(template: &str, vars: &Vars) -> Result<String> {
    if !template.contains('{') {
        return Ok(template.to_owned());
    }
    let templates = like_nunjucks()?;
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

fn like_nunjucks() -> Result<Environment<'static>> {
    let mut templates = Environment::new();
    templates.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .build()?,
    );
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates
        .set_formatter(|output, _, value| Ok(output.write_str(&as_javascript_prints(value)?)?));
    templates.add_filter("dump", |value: minijinja::Value| {
        serde_json::to_string(&value).map_err(|error| invalid(error.to_string()))
    });
    Ok(templates)
}

fn as_javascript_prints(value: &minijinja::Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok(String::new()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if !value.is_integer() => Ok(f64::try_from(value.clone())?.to_string()),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(|item| as_javascript_prints(&item));
            Ok(items.collect::<Result<Vec<_>, _>>()?.join(","))
        }
        ValueKind::Map => Err(invalid(
            "promptfoo prints an object as `[object Object]`; name a field, or add `| dump`".into(),
        )),
        _ => Ok(value.to_string()),
    }
}

fn invalid(reason: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str) -> Result<String> {
        let vars = serde_json::json!({"l": ["a", 2.0, true, null], "o": {"k": "<v>"}});
        fill(template, vars.as_object().unwrap())
    }

    #[test]
    fn values_are_printed_as_javascript_prints_them() {
        let text = filled("{{l}} {{o | dump}}{% if unset %}!{% endif %}");
        assert_eq!(text.unwrap(), r#"a,2,true, {"k":"<v>"}"#);
    }

    #[test]
    fn an_object_or_an_unset_variable_cannot_be_printed() {
        assert!(filled("{{o}}").unwrap_err().to_string().contains("| dump"));
        assert!(filled("{{unset}}").is_err());
    }
}
