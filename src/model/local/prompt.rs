//! Messages to tokens, by the model's own chat template.

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::files::Origin;
use crate::file_io;
use crate::formats;

pub struct Prompter {
    tokenizer: Tokenizer,
    template: String,
    /// The start and end tokens as text.
    marks: [String; 2],
    control_tokens: Vec<String>,
}

impl Prompter {
    pub async fn load(origin: &Origin) -> Result<Self> {
        let tokenizer = Tokenizer::from_file(origin.file("tokenizer.json").await?)
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        let config: Value = formats::json::read(&origin.file("tokenizer_config.json").await?, 16)?;
        let template = match config["chat_template"].as_str() {
            Some(template) => template.to_owned(),
            None => file_io::read(
                &origin
                    .file("chat_template.jinja")
                    .await
                    .context("the model has no chat template; use an instruct model")?,
                1,
            )?,
        };
        let marks = ["bos_token", "eos_token"]
            .map(|name| formats::json::plain(config[name].get("content").unwrap_or(&config[name])));
        let control_tokens = tokenizer
            .get_added_tokens_decoder()
            .into_values()
            .filter(|token| token.special)
            .map(|token| token.content)
            .collect();
        Ok(Self {
            tokenizer,
            template,
            marks,
            control_tokens,
        })
    }

    pub fn end_tokens(&self) -> Vec<u32> {
        [self.marks[1].as_str(), "<|endoftext|>"]
            .iter()
            .filter_map(|token| self.tokenizer.token_to_id(token))
            .collect()
    }

    /// The tokens that every prompt with this `system` text starts with, and the rest.
    pub fn encode(&self, system: &str, prompt: &str) -> Result<(Vec<u32>, Vec<u32>)> {
        let (mut whole, other) = (self.tokens(system, prompt)?, self.tokens(system, "")?);
        let shared = whole.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let rest = whole.split_off(shared.min(whole.len().saturating_sub(1)));
        Ok((whole, rest))
    }

    fn tokens(&self, system: &str, prompt: &str) -> Result<Vec<u32>> {
        // A control token written in a case must not end its turn.
        let as_text = |text: &str| {
            self.control_tokens
                .iter()
                .fold(text.to_owned(), |text, token| {
                    text.replace(token, &token.replacen('<', "< ", 1))
                })
        };
        let turns = [("system", system), ("user", prompt)]
            .into_iter()
            .skip(usize::from(system.is_empty()));
        let messages: Vec<_> = turns
            .map(|(role, content)| json!({"role": role, "content": as_text(content)}))
            .collect();
        let values = json!({"messages": messages, "add_generation_prompt": true, "bos_token": self.marks[0], "eos_token": self.marks[1]});
        let chat = formats::prompt::render(&self.template, values)
            .context("cannot fill in the model's chat template")?;
        Ok(self
            .tokenizer
            .encode(chat, false)
            .map_err(|error| anyhow!(error))?
            .get_ids()
            .to_vec())
    }

    /// Control tokens are kept, since some of them mark where the reasoning ends.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer
            .decode(tokens, false)
            .map_err(|error| anyhow!(error))
    }

    pub fn without_control_tokens(&self, mut text: String) -> String {
        for token in &self.control_tokens {
            text = text.replace(token, "");
        }
        text.trim().to_owned()
    }
}
