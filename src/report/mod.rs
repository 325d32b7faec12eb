//! Results as people and programs read them. Text from models and users stays text in every view.

pub mod audit;
pub mod compare;
pub mod curate;
pub mod forecast;
pub mod gate;
pub mod html;
pub mod init;
pub mod junit;
pub mod lint;
mod numbers;
mod page;
pub mod restore;
pub mod run;
pub mod sarif;
pub mod status;
pub mod triggers;
pub mod trust;
pub mod verify;

pub use page::Page;
