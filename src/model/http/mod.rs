//! Models behind an HTTP API.

mod body;
mod chat;
mod chat_reply;
mod refusal;
mod server;
mod transport;
mod wire;

pub use server::Server;
pub use transport::client;
