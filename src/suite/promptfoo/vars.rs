//! A test's variables: lists that multiply it, files, and variables inside variables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::files::{self, FILE_PREFIX, Files};
use super::templates::{self, Vars};
use crate::file_io;
use crate::formats;
use crate::suite::case_files::extension_of;
use crate::suite::loose::as_list;

const MAX_FILE_MB: u64 = 16;
const MAX_NESTING: usize = 5;
/// promptfoo runs or converts these files, so their text is not the value.
const NOT_TEXT: &str = "py js cjs mjs ts cts mts pdf jpg jpeg png gif bmp webp svg tif tiff ico \
    avif heic heif mp4 webm ogg mov avi wmv mkv m4v wav mp3 aac m4a flac wma aiff opus";

/// Every way to pick one value for each variable.
pub struct Combinations(Vec<Choice>);

struct Choice {
    name: String,
    values: Vec<Value>,
}

/// One combination, with its files read.
#[derive(Default)]
pub struct Loaded {
    pub vars: Vars,
    /// In place of the variable `id`, which the cases made from one test would share.
    pub case_id: Option<String>,
    pub files: Vec<VariableFile>,
    /// The variables that hold the skill itself. They are empty, since the skill is given apart.
    pub holding_the_skill: Vec<String>,
    /// Those whose value only promptfoo can work out.
    pub computed: Vec<String>,
    /// Those that use others, in a template that cannot be filled in.
    pub unfilled: Vec<String>,
}

pub struct VariableFile {
    pub path: PathBuf,
    pub text: String,
}

/// A test's `vars`, which stand in place or in files named from `base`. Those go into `read`.
pub fn stated(vars: &Value, base: &Path, files: &Files, read: &mut Vec<PathBuf>) -> Result<Vars> {
    if let Value::Object(vars) = vars {
        return Ok(vars.clone());
    }
    let mut all = Vars::new();
    for name in as_list(vars) {
        let name = name.as_str();
        let name = name.context("`vars` must be names with their values, or name files of them")?;
        for file in files.matching(base, name)? {
            all.extend(formats::yaml::read::<Vars>(&file)?);
            read.push(file);
        }
    }
    Ok(all)
}

impl Combinations {
    pub fn of(vars: Vars, expands: bool, files: &Files) -> Result<Self> {
        let mut choices = Vec::new();
        for (name, value) in vars {
            let values = if expands {
                values_of(value, files)?
            } else {
                vec![value]
            };
            choices.push(Choice { name, values });
        }
        Ok(Self(choices))
    }

    pub fn count(&self) -> usize {
        let sizes = self.0.iter().map(|choice| choice.values.len());
        sizes.fold(1, usize::saturating_mul)
    }

    /// The last variable changes fastest.
    pub fn get(&self, index: usize) -> Vars {
        let mut run = self.count();
        let mut vars = Vars::new();
        for Choice { name, values } in &self.0 {
            run /= values.len();
            vars.insert(name.clone(), values[index / run % values.len()].clone());
        }
        vars
    }
}

/// Only a list that starts with a text multiplies a test. Any other list is one value.
fn values_of(value: Value, files: &Files) -> Result<Vec<Value>> {
    match value {
        Value::Array(items) if items.first().is_some_and(Value::is_string) => Ok(items),
        Value::String(name) if name.starts_with(FILE_PREFIX) && !files.is_subject(&name) => {
            let found = files.matching(&files.folder, &name)?;
            let names = found
                .iter()
                .map(|file| format!("{FILE_PREFIX}{}", file.display()));
            Ok(names.map(Value::from).collect())
        }
        one => Ok(vec![one]),
    }
}

impl Loaded {
    pub fn from(vars: Vars, files: &Files) -> Result<Self> {
        let mut loaded = Self::default();
        for (name, value) in vars {
            let value = match value {
                Value::String(text) => loaded.text_of(&name, &text, files)?.into(),
                other => other,
            };
            loaded.vars.insert(name, value);
        }
        loaded.fill_in_each_other();
        Ok(loaded)
    }

    fn text_of(&mut self, name: &str, stated: &str, files: &Files) -> Result<String> {
        if is_computed(stated) {
            self.computed.push(name.into());
            return Ok(String::new());
        }
        if !stated.starts_with(FILE_PREFIX) {
            // YAML ends a block of text with a line break, which promptfoo drops.
            return Ok(stated.strip_suffix('\n').unwrap_or(stated).to_owned());
        }
        if files.is_subject(stated) {
            self.holding_the_skill.push(name.into());
            return Ok(String::new());
        }
        let path = files.one(files::without_prefix(stated))?;
        let text = match extension_of(&path).as_str() {
            "yaml" | "yml" => formats::yaml::read::<Value>(&path)?.to_string(),
            _ => file_io::read(&path, MAX_FILE_MB)?.trim().to_owned(),
        };
        self.files.push(VariableFile {
            path,
            text: text.clone(),
        });
        Ok(text)
    }

    /// Braces around a name that is no variable are just text, as in promptfoo.
    fn fill_in_each_other(&mut self) {
        let names: Vec<String> = self.vars.keys().cloned().collect();
        for name in names {
            let Some(mut text) = self.vars[&name].as_str().map(str::to_owned) else {
                continue;
            };
            for _ in 0..MAX_NESTING {
                if !text.contains("{{") && !text.contains("{%") {
                    break;
                }
                match templates::fill(&text, &self.vars) {
                    Ok(filled) => text = filled,
                    Err(_) => break,
                }
            }
            if self.names_a_variable(&text) {
                self.unfilled.push(name.clone());
            }
            self.vars.insert(name, text.into());
        }
    }

    fn names_a_variable(&self, text: &str) -> bool {
        let is_set = |used: &str| self.vars.keys().any(|name| name.eq_ignore_ascii_case(used));
        let used = templates::variables_in(text);
        used.iter().any(|used| used == "env" || is_set(used))
    }
}

fn is_computed(stated: &str) -> bool {
    if stated.starts_with(FILE_PREFIX) {
        let extension = extension_of(Path::new(stated));
        return NOT_TEXT.split_whitespace().any(|kind| kind == extension);
    }
    // As in `package:name:function`.
    let function = stated.strip_prefix("package:");
    function.is_some_and(|rest| rest.contains(':') && !rest.contains(char::is_whitespace))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn files() -> Files {
        Files::around(Path::new("/config.yaml"), None).unwrap()
    }

    fn vars(json: Value) -> Vars {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn only_lists_of_texts_multiply() {
        let stated = vars(json!({"a": ["x", "y"], "b": ["p", 2, 3], "c": [1, 2], "d": []}));
        let all = Combinations::of(stated.clone(), true, &files()).unwrap();
        assert_eq!(all.count(), 6);
        assert_eq!(
            all.get(4),
            vars(json!({"a": "y", "b": 2, "c": [1, 2], "d": []}))
        );
        let one = Combinations::of(stated.clone(), false, &files()).unwrap();
        assert_eq!(one.get(0), stated);
    }

    #[test]
    fn variables_are_filled_into_each_other_and_other_braces_stay() {
        let stated =
            json!({"a": "{{b}}!", "b": "{{c}}?", "c": "x\n", "d": "{{z}}", "e": "{{c}}{{z}}"});
        let loaded = Loaded::from(vars(stated), &files()).unwrap();
        assert_eq!(loaded.vars["a"], "x?!");
        assert_eq!(loaded.vars["d"], "{{z}}");
        assert_eq!(loaded.unfilled, ["e"]);
    }
}
