//! One set of weights, loaded when it is first asked for a reply.

use std::sync::mpsc;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::config::LlamaConfig;
use super::files::ModelFiles;
use super::llama::Llama;
use super::prompt::ChatTokenizer;
use super::worker::{self, GenerationRequest};

pub struct Engine {
    files: ModelFiles,
    /// A failure is kept too, so that a round of requests does not repeat a failed download.
    loaded: OnceCell<Result<LoadedEngine>>,
}

pub struct LoadedEngine {
    pub tokenizer: ChatTokenizer,
    /// The most tokens that a prompt and its reply may have together.
    pub context_length: usize,
    pub worker: mpsc::Sender<GenerationRequest>,
}

impl Engine {
    pub fn new(files: ModelFiles) -> Self {
        Self {
            files,
            loaded: OnceCell::new(),
        }
    }

    pub async fn loaded(&self) -> Result<&LoadedEngine, &anyhow::Error> {
        self.loaded.get_or_init(|| self.load()).await.as_ref()
    }

    /// The weights come last, so that a model that cannot run is refused before the long download.
    async fn load(&self) -> Result<LoadedEngine> {
        let config_file = self.files.fetch("config.json").await?;
        let config = LlamaConfig::read(&config_file)?;
        let tokenizer = ChatTokenizer::load(&self.files).await?;
        let weight_files = self.files.fetch_weights().await?;
        let model = Llama::load(&config, &weight_files)?;
        let worker = worker::start(model, tokenizer.end_tokens());
        Ok(LoadedEngine {
            tokenizer,
            context_length: config.max_position_embeddings,
            worker,
        })
    }
}
