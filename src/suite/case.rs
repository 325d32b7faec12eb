//! One input for the skill, with whatever its checks need to know about it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::Check;
use super::check_spec::CheckSpec;
use super::fixtures::{Fixture, Fixtures};
use super::variables::Variables;
use crate::formats::json::plain;
use crate::hash;
use crate::skill::links;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Train,
    Test,
}

#[derive(Default)]
pub struct Case {
    pub id: String,
    pub input: String,
    /// The side of the split that the author chose.
    pub side: Option<Side>,
    /// `expected` and any other columns, by lower-case name.
    pub variables: BTreeMap<String, String>,
    /// The files that go with the input.
    pub files: Vec<CaseFile>,
    pub checks: Vec<Check>,
    /// `file:line`, for messages.
    pub origin: String,
}

pub struct CaseFile {
    /// As the case names it, and where an agent finds it.
    pub name: String,
    fixture: Fixture,
}

impl CaseFile {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.fixture.bytes()
    }
}

impl Case {
    /// A case from a row of a table, a line of JSON or a `[[case]]`.
    pub fn from_fields(
        fields: impl IntoIterator<Item = (String, Value)>,
        origin: String,
    ) -> Result<Self> {
        let mut case = Self {
            origin,
            ..Self::default()
        };
        for (name, value) in fields {
            case.set_field(name.trim().to_lowercase(), value)?;
        }
        ensure!(
            !case.input.is_empty(),
            "{}: this case has no `input`; give it one or remove it",
            case.origin
        );
        Ok(case)
    }

    fn set_field(&mut self, name: String, value: Value) -> Result<()> {
        let text = plain(&value).trim().to_owned();
        match (name.as_str(), value) {
            (_, Value::Null) => {}
            ("id", _) => self.id = text,
            ("input", _) => self.input = text,
            ("split", _) => self.side = side_named(&text).context(self.origin.clone())?,
            ("files", Value::Array(names)) => {
                for name in &names {
                    self.add_file(&plain(name));
                }
            }
            ("files", _) => {
                for name in text.split([';', '\n']) {
                    self.add_file(name);
                }
            }
            ("check" | "checks", Value::Array(specs)) => {
                for spec in specs {
                    let spec = serde_json::from_value(spec)
                        .map_err(|error| anyhow!("{}: {error}", self.origin))?;
                    self.add_check(spec)?;
                }
            }
            ("check" | "checks", Value::Object(_)) => bail!(
                "{}: a case's own checks are a list: use [[case.check]]",
                self.origin
            ),
            _ => {
                self.variables.insert(name, text);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) {
        let name = name.trim();
        if !name.is_empty() {
            self.files.push(CaseFile {
                name: name.to_owned(),
                fixture: Fixture::default(),
            });
        }
    }

    pub(super) fn add_check(&mut self, mut spec: CheckSpec) -> Result<()> {
        if spec.name.is_empty() {
            spec.name = format!("own-{}", self.checks.len() + 1);
        }
        self.checks.push(Check::new(spec, self.origin.clone())?);
        Ok(())
    }

    /// Copies each of the case's files from the first of `folders` that has it.
    pub(super) fn find_files(&mut self, folders: &[&Path], fixtures: &mut Fixtures) -> Result<()> {
        for file in &mut self.files {
            let path = find_inside(folders, &file.name).with_context(|| {
                format!(
                    "{}: there is no file `{}` inside {}; put it there or correct the name",
                    self.origin,
                    file.name,
                    folders[0].display()
                )
            })?;
            file.fixture = fixtures.add(&path).with_context(|| self.origin.clone())?;
        }
        Ok(())
    }

    /// An empty variable would make `contains` pass on anything, so it counts as missing.
    pub fn ensure_variables_for(&self, check: &Check) -> Result<()> {
        for name in check.spec.variables() {
            ensure!(
                !self.value_of(&name).is_empty(),
                "{}: check `{}` needs {{{{{name}}}}}, but the case at {} has no `{name}`; \
                 fill it in or correct the name",
                check.origin,
                check.name,
                self.origin
            );
        }
        Ok(())
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        match name.to_lowercase().as_str() {
            "input" => Some(&self.input),
            "id" => Some(&self.id),
            name => self.variables.get(name).map(String::as_str),
        }
    }

    pub fn expected(&self) -> Option<&str> {
        self.variable("expected")
            .filter(|expected| !expected.is_empty())
    }

    /// Names what the model is given, so it survives a change of id or order.
    pub fn key(&self) -> String {
        let mut parts = vec![&self.input];
        for file in &self.files {
            parts.push(&file.name);
            parts.push(&file.fixture.digest);
        }
        hash::hex(parts)
    }
}

impl Variables for Case {
    fn value_of(&self, name: &str) -> &str {
        self.variable(name).unwrap_or_default()
    }
}

/// A suite from elsewhere must not be able to send any file on this machine to a model.
fn find_inside(folders: &[&Path], name: &str) -> Option<PathBuf> {
    if Path::new(name).is_absolute() || name.split('/').any(|part| part == "..") {
        return None;
    }
    folders
        .iter()
        .find_map(|folder| links::inside(folder, name))
}

fn side_named(name: &str) -> Result<Option<Side>> {
    match name.to_lowercase().as_str() {
        "" => Ok(None),
        "train" => Ok(Some(Side::Train)),
        "test" => Ok(Some(Side::Test)),
        other => bail!("`split` must be `train`, `test` or empty, not `{other}`"),
    }
}
