use anyhow::Result;

use super::output::{Exit, Output};
use crate::report;
use crate::settings::{self, Settings};
use crate::status::status;
use crate::store::Store;

pub fn execute(output: &Output) -> Result<Exit> {
    let status = status(
        &Store::open(&settings::home()?)?,
        Settings::unchecked(&[&std::env::current_dir()?])?.limits,
    )?;
    output.page(&status, || report::study::status(&status))
}
