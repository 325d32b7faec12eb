#!/usr/bin/env python3
"""Rewrites tests/tiny-llama: a Llama with random weights, and its logits by `transformers`.

`cargo test` holds the `local:` forward pass to them. Needs `pip install torch transformers`.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

FOLDER = Path(__file__).parent.parent / "tests" / "tiny-llama"
VOCABULARY = 32
PREFIX_LENGTH = 5
PROMPT_LENGTHS = [17, 6, 11]
DECIMALS = 6


def make_model() -> Any:
    # These differ from the defaults, so that code that ignores one gets other logits.
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=24,
        intermediate_size=40,
        # With one layer, the last token's logits would be the same without the causal mask.
        num_hidden_layers=2,
        # Groups of 3, so that the size of a group cannot be mistaken for the number of groups.
        num_attention_heads=6,
        num_key_value_heads=2,
        # Not a multiple of 8, so that a vectorized dot product has a remainder.
        head_dim=12,
        max_position_embeddings=64,
        rms_norm_eps=1e-3,
        rope_parameters={"rope_type": "default", "rope_theta": 100.0},
        attn_implementation="eager",
    )
    model = LlamaForCausalLM(config).eval()
    # The usual small weights make attention nearly uniform, which would hide mistakes in it.
    for name, weights in model.named_parameters():
        mean = 1.0 if "norm" in name else 0.0
        torch.nn.init.normal_(weights, mean=mean, std=0.3)
    return model


def random_tokens(count: int) -> list[int]:
    return [int(token) for token in torch.randint(VOCABULARY, (count,))]


def logits_after_each(model: Any, tokens: list[int]) -> list[list[float]]:
    with torch.no_grad():
        rows = model(torch.tensor([tokens])).logits[0].tolist()
    return [[round(logit, DECIMALS) for logit in row] for row in rows]


def main() -> None:
    torch.manual_seed(1)
    make_model().to(torch.bfloat16).save_pretrained(FOLDER)
    (FOLDER / "generation_config.json").unlink()

    # Published models are stored in 16 bits, and `local:` computes in 32.
    model = LlamaForCausalLM.from_pretrained(
        FOLDER,
        dtype=torch.float32,
        attn_implementation="eager",
    )
    prefix = random_tokens(PREFIX_LENGTH)
    prompts = []
    for length in PROMPT_LENGTHS:
        tokens = prefix + random_tokens(length - PREFIX_LENGTH)
        prompts.append({"tokens": tokens, "logits": logits_after_each(model, tokens)})
    reference = {"prefix_length": PREFIX_LENGTH, "prompts": prompts}
    (FOLDER / "reference.json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main()
