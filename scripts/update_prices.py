#!/usr/bin/env python3
"""Rewrites src/model/prices.tsv from the installed genai-prices package (`pip install genai-prices`)."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices import data

PROVIDERS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google": "gemini",
    "openrouter": "openrouter",
    "deepseek": "deepseek",
}
FIELDS = ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"]
TABLE = Path(__file__).parent.parent / "src" / "model" / "prices.tsv"


def names(clause: Any) -> Iterator[str]:
    """Whole names only: a prefix could give a dear new model the price of a cheap old one."""
    for inner in getattr(clause, "or_", []):
        yield from names(inner)
    if name := getattr(clause, "equals", None) or getattr(clause, "starts_with", None):
        yield name


def current(prices: Any, today: datetime.date) -> Any:
    """Today's price; where it depends on the hour, the dearer one."""
    if not isinstance(prices, list):
        return prices
    begun = [price for price in prices if getattr(price.constraint, "start_date", today) <= today]
    dated = [price for price in begun if hasattr(price.constraint, "start_date")]
    by_hour = [price for price in begun if hasattr(price.constraint, "start_time")]
    candidates = [price.prices for price in [(dated or begun)[-1], *by_hour]]
    return max(candidates, key=lambda price: at(price.output_mtok, 0) or 0)


def at(price: Any, prompt_tokens: int) -> Any:
    if not hasattr(price, "tiers"):
        return price
    return next((tier.price for tier in reversed(price.tiers) if tier.start <= prompt_tokens), price.base)


def rows(provider: str, model: Any, today: datetime.date) -> Iterator[str]:
    prices = [getattr(current(model.prices, today), field, None) for field in FIELDS]
    if prices[0] is None or prices[1] is None:
        return
    aliases = " ".join(sorted({name.lower() for name in [model.id, *names(model.match)] if name[-1].isalnum()}))
    for start in sorted({0, *(tier.start for price in prices for tier in getattr(price, "tiers", []))}):
        amounts = [at(prices[0] if price is None else price, start) for price in prices]
        yield "\t".join([provider, aliases, str(start), *(f"{float(amount):g}" for amount in amounts)])


def main() -> None:
    today = datetime.date.today()
    lines = [
        f"# USD per million tokens on {today}, from genai-prices {version('genai-prices')} (MIT, Pydantic Services Inc.).",
        "# provider, names, from this many prompt tokens, input, output, cached input, cache write",
    ]
    for provider in data.providers:
        if provider.id in PROVIDERS:
            lines += [row for model in provider.models for row in rows(PROVIDERS[provider.id], model, today)]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
