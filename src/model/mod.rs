//! Every kind of model behind one trait and one budget.

mod agent;
mod backend;
pub mod budget;
mod call;
mod connect;
mod file;
mod halt;
mod health;
mod http;
mod json_reply;
#[cfg(feature = "local")]
mod local;
pub mod notify;
mod phrases;
mod price;
mod reasoning;
mod reply;
mod request;
mod schedule;
mod secrets;
mod shutdown;
mod task;
mod throttle;
mod tools;
mod transcript;

pub use call::Model;
pub use connect::Models;
pub use file::File;
pub use halt::Halt;
pub use http::SHORTEST_PREFIX;
pub use json_reply::{JsonReply, strict_schema};
pub use reply::{Answer, Reply, Usage};
pub use request::{Request, Role};
pub use task::{Installed, Task};
pub use transcript::{CallStatus, ToolCall, Transcript};
