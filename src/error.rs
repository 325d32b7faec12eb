//! The one kind of error that callers must tell apart from bad input.

/// The tool could not reach a result worth trusting: a dead provider, too many errors, no budget
/// left.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoResult(pub String);
