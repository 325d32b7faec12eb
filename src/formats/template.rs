//! Fills in templates that may come from anyone, with limits on their time and their output.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use minijinja::value::Serde;
use minijinja::{Environment, Value};

use crate::file_io::MEGABYTE;

const MAX_OUTPUT_MB: u64 = 16;
const MAX_SECONDS: u32 = 2;
/// The wait is counted in steps, so that a stop of the process uses up only one of them.
const STEPS_A_SECOND: u32 = 10;

/// Templates that ran out of time. A suite would otherwise try the same one for each of its cases.
static TOO_SLOW: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn render_within_limits(
    templates: Environment<'static>,
    source: &str,
    values: impl serde::Serialize,
) -> Result<String> {
    let values = Value::from(Serde(values));
    if only_names_variables(source) {
        return render(&templates, source, values);
    }
    let mut too_slow = TOO_SLOW.lock().unwrap_or_else(PoisonError::into_inner);
    if !too_slow.iter().any(|known| known == source) {
        match render_on_a_thread(templates, source.to_owned(), values) {
            Some(result) => return result,
            None => too_slow.push(source.to_owned()),
        }
    }
    bail!("the template takes more than the limit of {MAX_SECONDS} seconds; shorten its loops")
}

/// Whether it has no statement, and no expression that computes anything.
fn only_names_variables(source: &str) -> bool {
    let mut expressions = source.split("{{").skip(1).map(|after| {
        let (expression, _) = after.split_once("}}").unwrap_or((after, ""));
        expression
    });
    let is_in_name = |c: char| c.is_alphanumeric() || " _.".contains(c);
    !source.contains("{%") && expressions.all(|expression| expression.chars().all(is_in_name))
}

/// `None` if time runs out. The engine cannot be interrupted, so its thread is then left behind.
fn render_on_a_thread(
    templates: Environment<'static>,
    source: String,
    values: Value,
) -> Option<Result<String>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(render(&templates, &source, values)).ok());
    for _ in 0..MAX_SECONDS * STEPS_A_SECOND {
        match receiver.recv_timeout(Duration::from_secs(1) / STEPS_A_SECOND) {
            Ok(result) => return Some(result),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Some(Err(anyhow!("the template cannot be filled in")));
            }
        }
    }
    None
}

fn render(templates: &Environment, source: &str, values: Value) -> Result<String> {
    let mut output = LimitedOutput::default();
    let template = templates.template_from_str(source)?;
    let result = template.render_captured_to(values, &mut output).map(drop);
    if output.is_full {
        bail!("the template makes more than the limit of {MAX_OUTPUT_MB} MB of text");
    }
    result?;
    Ok(String::from_utf8(output.bytes)?)
}

#[derive(Default)]
struct LimitedOutput {
    bytes: Vec<u8>,
    is_full: bool,
}

impl Write for LimitedOutput {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if (self.bytes.len() + more.len()) as u64 > MAX_OUTPUT_MB * MEGABYTE {
            self.is_full = true;
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_past_the_limit_is_refused() {
        let source = "{% for _ in range(20) %}{{ text }}{% endfor %}";
        let values = serde_json::json!({"text": "x".repeat(MEGABYTE as usize)});
        let error = render_within_limits(Environment::new(), source, values).unwrap_err();
        assert!(error.to_string().contains("16 MB"), "{error}");
    }
}
