//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hf_hub::HFClient;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

use crate::formats;

#[derive(Debug)]
pub enum Origin {
    Folder(PathBuf),
    Hub { owner: String, name: String },
}

impl Origin {
    pub fn named(name: &str, dir: &Path) -> Result<Self> {
        match (
            Some(dir.join(name)).filter(|folder| folder.is_dir()),
            name.split('/').collect::<Vec<_>>().as_slice(),
        ) {
            (Some(folder), _) => {
                super::llama::Config::read(&folder.join("config.json"))?;
                Ok(Self::Folder(folder))
            }
            (None, [owner, name]) if owner.starts_with(char::is_alphanumeric) => Ok(Self::Hub {
                owner: (*owner).into(),
                name: (*name).into(),
            }),
            _ => bail!(
                "`{name}` is neither a folder nor a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct"
            ),
        }
    }

    /// Downloads the file only if it is not cached, so that later runs need no network.
    pub async fn file(&self, file: &str) -> Result<PathBuf> {
        let (owner, name) = match self {
            Self::Hub { owner, name } => (owner, name),
            Self::Folder(folder) => {
                ensure!(
                    folder.join(file).is_file(),
                    "there is no {file} in {}",
                    folder.display()
                );
                return Ok(folder.join(file));
            }
        };
        let repository = HFClient::new()?.model(owner, name);
        if let Ok(cached) = repository
            .download_file()
            .filename(file)
            .local_files_only(true)
            .send()
            .await
        {
            return Ok(cached);
        }
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
            "{msg} {wide_bar} {bytes}/{total_bytes}",
        )?);
        let bar = bar
            .with_message(format!("downloading {file}"))
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            crate::process::say(&format!("downloading {file} of {owner}/{name}"));
        }
        let downloaded = repository
            .download_file()
            .filename(file)
            .progress(Download(bar))
            .send()
            .await;
        downloaded.with_context(|| format!("cannot download {file} of {owner}/{name}"))
    }

    pub async fn weights(&self) -> Result<Vec<PathBuf>> {
        let whole = self.file("model.safetensors").await;
        let index = if whole.is_err() {
            self.file("model.safetensors.index.json").await.ok()
        } else {
            None
        };
        let Some(index) = index else {
            return Ok(vec![whole?]);
        };
        let index: Value = formats::json::read(&index, 16)?;
        let names: BTreeSet<&str> = index["weight_map"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.values().filter_map(Value::as_str))
            .collect();
        futures_util::future::try_join_all(names.into_iter().map(|name| self.file(name))).await
    }
}

struct Download(ProgressBar);

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.0.set_length(*total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => files
                .iter()
                .for_each(|file| self.0.set_position(file.bytes_completed)),
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed, ..
            }) => self.0.set_position(*bytes_completed),
            _ => {}
        }
    }
}
