//! Where `tracing` events go: warnings to stderr, all of them there with `--verbose`, and those of
//! a run into its own file.

use std::fmt::Write as _;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Metadata, Span, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::{secrets, text};

/// The target of events that their sender has shown on stderr already.
pub const SHOWN: &str = "skillrace::shown";

type Console = Box<dyn Fn(&str) + Send + Sync>;

struct Router {
    is_verbose: bool,
    console: Console,
}

struct RunLog(File);

/// `console` prints one line to stderr.
pub fn start(is_verbose: bool, console: impl Fn(&str) + Send + Sync + 'static) {
    let router = Router {
        is_verbose,
        console: Box::new(console),
    };
    // It fails only if a program that calls `main` has a subscriber of its own.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(router)).ok();
}

/// The log of the run with this job.
pub fn file_of(home: &Path, job: i64) -> PathBuf {
    home.join("logs").join(format!("{job}.log"))
}

/// Whatever happens inside this span is appended to `file`.
pub fn span_of_run(file: &Path) -> Span {
    tracing::info_span!("run", message = %file.display())
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Router {
    /// Libraries log requests, headers and all.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("skillrace")
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut path = Message::default();
        attributes.record(&mut path);
        if attributes.metadata().name() == "run"
            && let Some(span) = context.span(id)
            && let Ok(file) = open(Path::new(&path.0))
        {
            span.extensions_mut().insert(RunLog(file));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let level = *event.metadata().level();
        let is_shown = event.metadata().target() == SHOWN;
        let is_for_console = !is_shown && (self.is_verbose || level <= Level::WARN);
        let mut spans = context.event_scope(event).into_iter().flatten();
        let run = spans.find(|span| span.extensions().get::<RunLog>().is_some());
        if !is_for_console && run.is_none() {
            return;
        }
        let mut message = Message::default();
        event.record(&mut message);
        let message = text::printable(&secrets::hide(&message.0));
        if is_for_console {
            (self.console)(&message);
        }
        if let Some(run) = run
            && let Some(RunLog(file)) = run.extensions_mut().get_mut::<RunLog>()
        {
            // Indented, so that a model's text cannot pass for an entry.
            let message = message.replace('\n', "\n    ");
            let entry = format!("{:.0} {level} {message}\n", jiff::Timestamp::now());
            // A full disk shows in the store, and must not end a run from here.
            file.write_all(entry.as_bytes()).ok();
        }
    }
}

fn open(file: &Path) -> std::io::Result<File> {
    std::fs::create_dir_all(file.with_file_name(""))?;
    OpenOptions::new().create(true).append(true).open(file)
}

/// An event's message, then its other fields.
#[derive(Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        let written = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
        written.ok();
    }
}
