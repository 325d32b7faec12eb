//! One input for the skill, with whatever its checks need to know about it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::Check;
use super::fixtures::{Fixture, Fixtures};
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
            let name = name.trim().to_lowercase();
            match (name.as_str(), value) {
                (_, Value::Null) => {}
                ("id", id) => case.id = plain(&id).trim().to_owned(),
                ("input", input) => case.input = plain(&input).trim().to_owned(),
                ("split", side) => {
                    case.side = side_named(&plain(&side)).with_context(|| case.origin.clone())?
                }
                ("files", Value::Array(names)) => {
                    names.iter().for_each(|name| case.add_file(&plain(name)))
                }
                ("files", names) => plain(&names)
                    .split([';', '\n'])
                    .for_each(|name| case.add_file(name)),
                ("check" | "checks", Value::Array(specs)) => {
                    for spec in specs {
                        let spec = serde_json::from_value(spec)
                            .map_err(|error| anyhow!("{}: {error}", case.origin))?;
                        case.add_check(spec)?;
                    }
                }
                ("check" | "checks", Value::Object(_)) => {
                    bail!(
                        "{}: a case's own checks are a list: use [[case.check]]",
                        case.origin
                    )
                }
                (_, value) => drop(case.variables.insert(name, plain(&value).trim().to_owned())),
            }
        }
        ensure!(
            !case.input.is_empty(),
            "{}: this case has no `input`; give it one or remove it",
            case.origin
        );
        Ok(case)
    }

    pub(super) fn add_file(&mut self, name: &str) {
        if !name.trim().is_empty() {
            self.files.push(CaseFile {
                name: name.trim().to_owned(),
                fixture: Fixture::default(),
            });
        }
    }

    pub(super) fn add_check(&mut self, mut spec: super::CheckSpec) -> Result<()> {
        if spec.name.is_empty() {
            spec.name = format!("own-{}", self.checks.len() + 1);
        }
        self.checks.push(Check::new(spec, self.origin.clone())?);
        Ok(())
    }

    /// A suite from elsewhere must not be able to send any file on this machine to a model.
    pub(super) fn find_files(&mut self, folders: &[&Path], fixtures: &mut Fixtures) -> Result<()> {
        for file in &mut self.files {
            let is_plain = Path::new(&file.name).is_relative()
                && !file.name.split('/').any(|part| part == "..");
            let found = folders
                .iter()
                .find_map(|folder| links::inside(folder, &file.name))
                .filter(|_| is_plain);
            let path = found.with_context(|| {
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
        hash::hex(
            [&self.input].into_iter().chain(
                self.files
                    .iter()
                    .flat_map(|file| [&file.name, &file.fixture.digest]),
            ),
        )
    }
}

fn side_named(name: &str) -> Result<Option<Side>> {
    match name.trim().to_lowercase().as_str() {
        "" => Ok(None),
        "train" => Ok(Some(Side::Train)),
        "test" => Ok(Some(Side::Test)),
        other => bail!("`split` must be `train`, `test` or empty, not `{other}`"),
    }
}
