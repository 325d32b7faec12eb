//! The files that go with a case, as a model takes them.

use anyhow::Result;

use crate::model::File;
use crate::suite::Case;

pub fn files_of(case: &Case) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for file in &case.files {
        files.push(File {
            name: file.name.clone(),
            bytes: file.bytes()?,
        });
    }
    Ok(files)
}
