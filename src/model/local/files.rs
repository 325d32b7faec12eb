//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;

use super::config::LlamaConfig;
use super::hub::HubModel;
use crate::formats;

const MAX_INDEX_MB: u64 = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ModelFiles {
    Folder(PathBuf),
    Hub(HubModel),
}

/// The index of weights that are split over several files.
#[derive(Deserialize)]
struct WeightsIndex {
    /// The file that holds each tensor.
    weight_map: BTreeMap<String, String>,
}

impl ModelFiles {
    /// `name` is what follows `local:`. A folder of that name in `dir` wins over the hub.
    pub fn named(name: &str, dir: &Path) -> Result<Self> {
        let folder = dir.join(name);
        if folder.is_dir() {
            // This needs no download, so a model that cannot run is refused before any work.
            LlamaConfig::read(&folder.join("config.json"))?;
            return Ok(Self::Folder(folder));
        }
        let Some(model) = HubModel::parse(name) else {
            bail!(
                "`{name}` is neither a folder nor a Hugging Face name such as \
                 HuggingFaceTB/SmolLM2-135M-Instruct"
            );
        };
        Ok(Self::Hub(model))
    }

    /// Where one of the model's files is on disk, after a download if it needs one.
    pub async fn fetch(&self, file: &str) -> Result<PathBuf> {
        match self {
            Self::Hub(model) => model.fetch(file).await,
            Self::Folder(folder) => {
                let path = folder.join(file);
                ensure!(path.is_file(), "there is no {file} in {}", folder.display());
                Ok(path)
            }
        }
    }

    pub async fn fetch_weights(&self) -> Result<Vec<PathBuf>> {
        let single_file_error = match self.fetch("model.safetensors").await {
            Ok(file) => return Ok(vec![file]),
            Err(error) => error,
        };
        let Ok(index_file) = self.fetch("model.safetensors.index.json").await else {
            // Small models come in one file, so that is the error that helps.
            return Err(single_file_error);
        };
        let index: WeightsIndex = formats::json::read(&index_file, MAX_INDEX_MB)?;
        let shards: BTreeSet<&String> = index.weight_map.values().collect();
        try_join_all(shards.into_iter().map(|shard| self.fetch(shard))).await
    }
}
