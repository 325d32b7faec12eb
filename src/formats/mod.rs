//! The general formats that are read and written: JSON, TOML, YAML and templates.

pub mod json;
pub mod lenient_json;
pub mod prompt;
pub mod template;
pub mod toml;
pub mod yaml;
