//! Models behind an HTTP API.

mod body;
mod caching;
mod caps;
mod chat;
mod complaint;
mod cut_prompt;
mod format;
mod messages;
mod refusal;
mod responses;
mod server;
mod tiers;
mod transport;
mod wire;

pub use caching::SHORTEST_PREFIX;
pub use server::Server;
pub use transport::client;
