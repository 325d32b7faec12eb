//! This process and the programs that it starts.

mod child;
pub mod clock;
pub mod family;
pub mod helper;
mod lock;
pub mod open_files;
pub mod sandbox;
pub mod signals;
mod terminal;
pub mod watcher;

pub use child::{Ending, Finished, ask, command, pass_variables, run};
pub use lock::lock;
pub use terminal::say;
