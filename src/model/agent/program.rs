//! What differs from one program to another: how it is started, and how its output is read.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use tokio::process::Command;

use super::folder::{Folder, Layout};
use super::meter::Billing;
use crate::model::backend::FailedAttempt;
use crate::model::reply::Reply;
use crate::model::request::Request;
use crate::process::Finished;
use crate::process::sandbox::ModelSandbox;

/// What a program needs to find its own login and its way out to the network.
pub const USER_VARIABLES: [&str; 14] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
];

/// One call, about to be made.
pub struct Launch<'a> {
    pub request: &'a Request,
    pub folder: &'a Folder,
    /// Set if the skill has scripts that must run confined.
    pub sandbox: Option<&'a ModelSandbox>,
    /// What the call may spend. `None` if it is expected to cost nothing.
    pub allowance_usd: Option<f64>,
}

#[async_trait(?Send)]
pub trait Program {
    fn layout(&self) -> Layout;

    /// The starts of the names of its own environment variables, which it is allowed to see.
    fn own_variables(&self) -> &'static [&'static str];

    /// The arguments that the user gave it.
    fn users_arguments(&self) -> &[String];

    /// Whether it confines its commands itself, to the rules of [`Launch::sandbox`].
    fn confines_itself(&self) -> bool {
        false
    }

    /// What it must be able to read when it is confined, beyond its own installation.
    fn needed_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What the user would expect of it, and will not get.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Sets the arguments, and returns what to write to its stdin.
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<String>;

    async fn billing(&self, _: &Finished) -> Billing {
        Billing::Unknown
    }

    /// The reply, without the changes to files.
    fn read(&self, finished: &Finished, request: &Request) -> Result<Reply, FailedAttempt>;
}
