//! These tests drive the real binary, over real git repositories and a scripted server on loopback.

mod agents;
mod bad_input;
mod budget;
mod checks;
mod crashes;
mod curate;
mod docs;
mod formats;
mod gate;
mod git;
mod guards;
mod init;
mod lint;
mod merge;
mod providers;
mod reports;
mod research;
mod run;
mod sandbox;
mod secrets;
mod store;
mod support;
mod triggers;
mod trying;
mod verify;
