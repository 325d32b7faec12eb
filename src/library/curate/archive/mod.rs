//! `_archived/`. A record is written before a folder moves, and every step is a rename, so a kill
//! loses nothing and the next command can finish or undo what was under way.

mod ignored;
mod layout;
mod log;
mod moves;
mod record;
mod restore;

pub use log::restores;
pub use moves::Archive;
pub use restore::Restored;
