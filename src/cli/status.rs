use anyhow::Result;

use super::output::{Exit, Output};
use crate::report;
use crate::settings::{self, Settings};
use crate::status::status;
use crate::store::Store;

pub fn execute(output: &Output) -> Result<Exit> {
    let store = Store::open(&settings::home()?)?;
    let settings = Settings::unchecked(&[&std::env::current_dir()?])?;
    let status = status(&store, settings.limits)?;
    output.page(&status, || report::status::page(&status))
}
