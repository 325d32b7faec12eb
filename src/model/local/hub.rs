//! Downloads from the Hugging Face hub, into the cache that its other clients use.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use hf_hub::HFClient;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};

const MEGABYTE: u64 = 1_000_000;
/// A smaller file arrives before anyone wonders how far it is.
const MIN_BYTES_FOR_PROGRESS: u64 = 50 * MEGABYTE;
/// A download's progress is told each time that one of this many parts is done.
const PROGRESS_PARTS: u64 = 5;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HubModel {
    owner: String,
    name: String,
}

impl HubModel {
    /// From `OWNER/NAME`. A path such as `./model` or `/model` is not one.
    pub fn parse(text: &str) -> Option<Self> {
        let (owner, name) = text.split_once('/')?;
        if !owner.starts_with(char::is_alphanumeric) || name.contains('/') {
            return None;
        }
        Some(Self {
            owner: owner.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Downloads the file only if it is not cached, so that later runs need no network.
    pub async fn fetch(&self, file: &str) -> Result<PathBuf> {
        let Self { owner, name } = self;
        let repository = HFClient::new()?.model(owner, name);
        let cached = repository
            .download_file()
            .filename(file)
            .local_files_only(true)
            .send()
            .await;
        if let Ok(path) = cached {
            return Ok(path);
        }
        // Warnings are what a user sees by default, and this wait needs explaining.
        tracing::warn!("downloading {file} of {owner}/{name}");
        repository
            .download_file()
            .filename(file)
            .progress(DownloadLog::new(file))
            .send()
            .await
            .with_context(|| format!("cannot download {file} of {owner}/{name}"))
    }
}

struct DownloadLog {
    file: String,
    total_bytes: AtomicU64,
    parts_told: AtomicU64,
}

impl DownloadLog {
    fn new(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            total_bytes: AtomicU64::new(0),
            parts_told: AtomicU64::new(0),
        }
    }

    fn tell(&self, bytes_done: u64) {
        let total_bytes = self.total_bytes.load(Ordering::Relaxed);
        if total_bytes < MIN_BYTES_FOR_PROGRESS {
            return;
        }
        let parts_done = bytes_done * PROGRESS_PARTS / total_bytes;
        let parts_told = self.parts_told.fetch_max(parts_done, Ordering::Relaxed);
        if parts_done > parts_told {
            let done = bytes_done / MEGABYTE;
            let total = total_bytes / MEGABYTE;
            tracing::warn!("downloading {}: {done} of {total} MB", self.file);
        }
    }
}

impl ProgressHandler for DownloadLog {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else {
            return;
        };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                self.total_bytes.store(*total_bytes, Ordering::Relaxed);
            }
            DownloadEvent::Progress { files } => {
                for file in files {
                    self.tell(file.bytes_completed);
                }
            }
            DownloadEvent::AggregateProgress {
                bytes_completed, ..
            } => self.tell(*bytes_completed),
            _ => {}
        }
    }
}
