//! Messages to tokens, by the model's own chat template, and tokens back to text.

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer};

use super::files::ModelFiles;
use crate::file_io;
use crate::formats;

const MAX_TOKENIZER_CONFIG_MB: u64 = 16;
const MAX_TEMPLATE_MB: u64 = 1;
/// Some chat models end a reply with their base model's end token, and not with their own.
const END_OF_TEXT: &str = "<|endoftext|>";

pub struct ChatTokenizer {
    tokenizer: Tokenizer,
    template: String,
    start_token: String,
    end_token: String,
    control_tokens: Vec<String>,
}

pub struct PromptTokens {
    /// What every prompt with the same system text starts with.
    pub prefix: Vec<u32>,
    pub rest: Vec<u32>,
}

impl ChatTokenizer {
    pub async fn load(files: &ModelFiles) -> Result<Self> {
        let tokenizer_file = files.fetch("tokenizer.json").await?;
        let tokenizer = tokenizers::from_file(tokenizer_file)
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        let config_file = files.fetch("tokenizer_config.json").await?;
        let config: Value = formats::json::read(&config_file, MAX_TOKENIZER_CONFIG_MB)?;
        let control_tokens = tokenizer
            .get_added_vocabulary()
            .get_added_tokens_decoder()
            .filter(|(_, token)| token.special)
            .map(|(_, token)| token.content)
            .collect();
        Ok(Self {
            tokenizer,
            template: chat_template(&config, files).await?,
            start_token: token_text(&config["bos_token"]),
            end_token: token_text(&config["eos_token"]),
            control_tokens,
        })
    }

    pub fn end_tokens(&self) -> Vec<u32> {
        [self.end_token.as_str(), END_OF_TEXT]
            .iter()
            .filter_map(|token| self.tokenizer.token_to_id(token))
            .collect()
    }

    pub fn encode(&self, system: &str, prompt: &str) -> Result<PromptTokens> {
        let whole = self.encode_chat(system, prompt)?;
        // Only the template knows where the user's text starts, so compare with a chat without it.
        let without_prompt = self.encode_chat(system, "")?;
        let pairs = whole.iter().zip(&without_prompt);
        let shared = pairs.take_while(|(a, b)| a == b).count();
        // A cached prefix keeps no logits, so at least one token must be left to read.
        let (prefix, rest) = whole.split_at(shared.min(whole.len().saturating_sub(1)));
        Ok(PromptTokens {
            prefix: prefix.to_vec(),
            rest: rest.to_vec(),
        })
    }

    fn encode_chat(&self, system: &str, prompt: &str) -> Result<Vec<u32>> {
        let mut messages = Vec::new();
        if !system.is_empty() {
            messages.push(self.message("system", system));
        }
        messages.push(self.message("user", prompt));
        let values = json!({
            "messages": messages,
            "add_generation_prompt": true,
            "bos_token": self.start_token,
            "eos_token": self.end_token,
        });
        let chat = formats::prompt::render(&self.template, values)
            .context("cannot fill in the model's chat template")?;
        // The template has written the special tokens already.
        let options = EncodeOptions::no_specials().without_truncation();
        let encodings = self.tokenizer.encode(chat, &options).wait();
        let encodings = encodings.map_err(|error| anyhow!(error))?;
        Ok(encodings[0].ids().to_vec())
    }

    fn message(&self, role: &str, text: &str) -> Value {
        // A control token written in a case must not end its turn, so a space breaks it up.
        let mut content = text.to_owned();
        for token in &self.control_tokens {
            content = content.replace(token, &token.replacen('<', "< ", 1));
        }
        json!({"role": role, "content": content})
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        // Some special tokens mark where the reasoning ends.
        self.tokenizer
            .decode(tokens, &DecodeOptions::keep_specials())
            .map_err(|error| anyhow!(error))
    }

    pub fn without_control_tokens(&self, mut text: String) -> String {
        for token in &self.control_tokens {
            text = text.replace(token, "");
        }
        text.trim().to_owned()
    }
}

/// Older models keep the template in the tokenizer's config, and newer ones in a file of its own.
async fn chat_template(config: &Value, files: &ModelFiles) -> Result<String> {
    if let Some(template) = config["chat_template"].as_str() {
        return Ok(template.to_owned());
    }
    let file = files
        .fetch("chat_template.jinja")
        .await
        .context("the model has no chat template; use an instruct model")?;
    file_io::read(&file, MAX_TEMPLATE_MB)
}

/// A token is given as its text, or as an object that holds the text in `content`.
fn token_text(token: &Value) -> String {
    formats::json::plain(token.get("content").unwrap_or(token))
}
