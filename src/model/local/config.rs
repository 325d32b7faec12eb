//! A model's `config.json`, and whether this back end can run what it describes.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::formats;

const MAX_CONFIG_MB: u64 = 1;
const ARCHITECTURE: &str = "LlamaForCausalLM";
/// Each of these changes the arithmetic, so ignoring one would give wrong text and no error.
const UNSUPPORTED_OPTIONS: [&str; 4] = [
    "rope_scaling",
    "attention_bias",
    "mlp_bias",
    "quantization_config",
];
/// The default of `transformers`.
const DEFAULT_ROPE_THETA: f32 = 10_000.0;

#[derive(Deserialize)]
pub struct LlamaConfig {
    pub max_position_embeddings: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    hidden_size: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rope_theta: Option<f32>,
    /// Where `transformers` writes `rope_theta` since its version 5.
    rope_parameters: Option<RopeParameters>,
}

#[derive(Deserialize)]
struct RopeParameters {
    rope_theta: Option<f32>,
}

impl LlamaConfig {
    pub fn read(file: &Path) -> Result<Self> {
        Self::from_json(formats::json::read(file, MAX_CONFIG_MB)?)
    }

    fn from_json(config: Value) -> Result<Self> {
        if let Some(unsupported) = unsupported_part(&config) {
            bail!(
                "`local:` runs only the plain {ARCHITECTURE} architecture, such as SmolLM2's, \
                 and this is {unsupported}; serve it with Ollama or llama.cpp"
            );
        }
        serde_json::from_value(config).context("cannot read the model's config.json")
    }

    pub fn head_size(&self) -> usize {
        self.head_dim
            .unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// With grouped-query attention, there are fewer of these than there are query heads.
    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn rope_theta(&self) -> f32 {
        let nested = self.rope_parameters.as_ref();
        nested
            .and_then(|rope| rope.rope_theta)
            .or(self.rope_theta)
            .unwrap_or(DEFAULT_ROPE_THETA)
    }
}

fn unsupported_part(config: &Value) -> Option<String> {
    let architecture = &config["architectures"][0];
    if architecture != ARCHITECTURE {
        return Some(architecture.to_string());
    }
    for option in UNSUPPORTED_OPTIONS {
        if !config[option].is_null() && config[option] != false {
            return Some(format!("{architecture} with `{option}`"));
        }
    }
    let rope = &config["rope_parameters"];
    if !rope.is_null() && rope["rope_type"] != "default" {
        return Some(format!("{architecture} with scaled `rope_parameters`"));
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config_with(option: &str, value: Value) -> Result<LlamaConfig> {
        let mut config = json!({
            "architectures": ["LlamaForCausalLM"],
            "max_position_embeddings": 64,
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "rms_norm_eps": 1e-5,
            "attention_bias": false,
            "rope_scaling": null,
        });
        config[option] = value;
        LlamaConfig::from_json(config)
    }

    #[test]
    fn rope_theta_is_read_from_its_old_place_and_its_new_one() {
        let old = config_with("rope_theta", json!(500));
        assert_eq!(old.unwrap().rope_theta(), 500.0);
        let parameters = json!({"rope_type": "default", "rope_theta": 700});
        let new = config_with("rope_parameters", parameters);
        assert_eq!(new.unwrap().rope_theta(), 700.0);
    }

    #[test]
    fn an_option_that_changes_the_arithmetic_is_refused_by_name() {
        for (option, value) in [
            ("rope_scaling", json!({"rope_type": "llama3"})),
            ("rope_parameters", json!({"rope_type": "llama3"})),
            ("attention_bias", json!(true)),
            ("mlp_bias", json!(true)),
            ("quantization_config", json!({"bits": 4})),
        ] {
            let error = config_with(option, value).err().expect(option);
            assert!(error.to_string().contains(option), "{error}");
        }
    }
}
