//! A whole library of skills: lint, and the curator.

pub mod curate;
pub mod lint;
mod mentions;
