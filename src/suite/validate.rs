//! The last step of reading a suite: all that is wrong with it is refused before any paid call.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::case::Case;
use super::contents::{MAX_CASES, Suite};
use super::variables;

/// A column with one of these names was probably meant as a check.
const CHECK_KEYS: [&str; 6] = [
    "contains",
    "equals",
    "regex",
    "judge",
    "json_schema",
    "max_words",
];

/// Gives each case an id and its files, which are looked for in `folders`, and checks it.
pub fn complete(suite: &mut Suite, folders: &[&Path]) -> Result<()> {
    ensure!(
        suite.cases.len() <= MAX_CASES,
        "{} has more than {MAX_CASES} cases",
        suite.path.display()
    );
    let mut ids = HashSet::new();
    for (case, number) in suite.cases.iter_mut().zip(1..) {
        if case.id.is_empty() {
            case.id = format!("#{number}");
        }
        let is_new = ids.insert(case.id.clone());
        ensure!(
            is_new,
            "{}: the id `{}` is used twice; give each case its own",
            case.origin,
            case.id
        );
        case.find_files(folders, &mut suite.fixtures)?;
    }
    for case in &suite.cases {
        ensure_checks_can_run(suite, case)?;
        ensure_no_check_is_misplaced(suite, case)?;
        ensure!(
            suite.checks_of(case).next().is_some(),
            "{}: this case has no checks; add a [[check]] to {}",
            case.origin,
            suite.path.display()
        );
    }
    Ok(())
}

fn ensure_checks_can_run(suite: &Suite, case: &Case) -> Result<()> {
    let mut names = HashSet::new();
    for check in suite.checks_of(case) {
        let is_new = names.insert(&check.name);
        ensure!(
            is_new,
            "{}: two checks are named `{}`; rename one",
            check.origin,
            check.name
        );
        case.ensure_variables_for(check)?;
    }
    Ok(())
}

fn ensure_no_check_is_misplaced(suite: &Suite, case: &Case) -> Result<()> {
    for name in CHECK_KEYS {
        ensure!(
            !case.variables.contains_key(name) || is_used(name, suite, case),
            "{}: `{name}` here is only a variable, which no check uses; \
             put it in the case's `check` list, or use it as {{{{{name}}}}}",
            case.origin
        );
    }
    Ok(())
}

fn is_used(variable: &str, suite: &Suite, case: &Case) -> bool {
    suite.checks_of(case).any(|check| {
        let stated = check.spec.stated().to_string();
        let used = variables::named_in(&stated);
        used.iter().any(|name| name.eq_ignore_ascii_case(variable))
    })
}
