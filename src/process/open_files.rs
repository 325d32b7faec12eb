//! The limit on open files. Each skill of a run holds a few, and so does each call.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Children inherit the limit, and some walk through every possible descriptor when they start.
const MAX_OPEN_FILES: u64 = 65_536;
/// macOS may refuse more than this, whatever its hard limit says.
const MAX_OPEN_FILES_ON_MACOS: u64 = 10_240;

/// Raises the soft limit, which is often 256 or 1,024, towards the hard one.
pub fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    for wanted in [MAX_OPEN_FILES, MAX_OPEN_FILES_ON_MACOS] {
        let allowed = wanted.min(maximum.unwrap_or(u64::MAX));
        if current.is_none_or(|current| current >= allowed) {
            return;
        }
        let raised = Rlimit {
            current: Some(allowed),
            maximum,
        };
        if setrlimit(Resource::Nofile, raised).is_ok() {
            return;
        }
    }
}

/// What to do about an error, if it comes from this limit. libgit2 and SQLite keep only its words.
pub fn remedy_for(message: &str) -> Option<String> {
    let limit = getrlimit(Resource::Nofile).current?;
    message.contains("Too many open files").then(|| {
        format!(
            "This system allows {limit} open files. Name fewer skills at a time, lower \
             --concurrency, or raise the hard limit (`ulimit -Hn`)"
        )
    })
}
