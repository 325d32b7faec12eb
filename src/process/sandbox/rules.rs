//! What one confined process may do, whichever system enforces it.

use std::path::PathBuf;

pub struct Rules {
    pub readable: Vec<PathBuf>,
    /// The one folder in which it may write.
    pub own_folder: PathBuf,
    pub kind: Confined,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Confined {
    /// A check's or an agent's command, which has no sockets at all.
    Check,
    /// A program that is a model, and must reach its provider. It has the network, but not the
    /// Unix sockets through which services such as Docker would act for it.
    Model,
}
