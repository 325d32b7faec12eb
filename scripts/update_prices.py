#!/usr/bin/env python3
"""Rewrites src/model/prices.tsv and shutdowns.tsv from two installed packages (`pip install genai-prices litellm`).

genai-prices gives the prices. LiteLLM's table gives the tiers, the shutdown dates, and the models that the first lacks.
"""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution, version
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
LITELLM_FIELDS = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
]
FOLDER = Path(__file__).parent.parent / "src" / "model"
DATED = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")
HAS_OTHER_FEES = re.compile("^ft:|deep-research|computer-use")
# Neither package has these. They are from https://developers.openai.com/api/docs/deprecations.
SUCCESSORS = {
    "gpt-6.2-sol": "gpt-5 gpt-5-pro o3 o3-pro",
    "gpt-6.1-terra": "gpt-5-mini",
    "gpt-6-luna": "gpt-5-nano gpt-4o gpt-4o-mini gpt-4.1 gpt-4.1-mini",
    "gpt-5.6-sol": "gpt-4 gpt-4-turbo o1 o1-pro o3-mini",
    "gpt-5.6-terra": "gpt-3.5-turbo o4-mini",
}

Listing = dict[tuple[str, str], dict[str, Any]]


def litellm_models() -> Listing:
    """The text models of the providers that sell their own, by provider and name."""
    table = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    models = {}
    for key, model in json.loads(table.read_text()).items():
        provider = model.get("litellm_provider")
        is_text = model.get("mode") in ("chat", "responses") and not HAS_OTHER_FEES.search(key)
        if is_text and provider in ("openai", "anthropic", "gemini", "deepseek"):
            models[provider, key.removeprefix(f"{provider}/")] = model
    return models


def names(clause: Any) -> Iterator[str]:
    """Whole names only: a prefix could give a dear new model the price of a cheap old one."""
    for inner in getattr(clause, "or_", []):
        yield from names(inner)
    if name := getattr(clause, "equals", None) or getattr(clause, "starts_with", None):
        yield name


def current(prices: Any, today: datetime.date) -> Any:
    """Today's price; where it depends on the hour, the dearer one. A later entry beats an earlier one."""
    if not isinstance(prices, list):
        return prices
    candidates = []
    for price in prices:
        if hasattr(price.constraint, "start_time"):
            candidates.append(price.prices)
        elif getattr(price.constraint, "start_date", today) <= today:
            candidates = [price.prices]
    return max(candidates, key=lambda price: at(price.output_mtok, 0) or 0)


def at(price: Any, prompt_tokens: int) -> Any:
    if not hasattr(price, "tiers"):
        return price
    return next((tier.price for tier in reversed(price.tiers) if tier.start <= prompt_tokens), price.base)


def tier_factors(provider: str, listed: dict[str, Any]) -> list[float]:
    """What flex charges for cached input, and priority for anything, over the standard price. If unknown, the most."""

    def factor(field: str, tier: str, unknown: float) -> float:
        standard, other = listed.get(field), listed.get(f"{field}_{tier}")
        return round(float(other / standard), 3) if standard and other else unknown

    return [
        factor("cache_read_input_token_cost", "flex", 0.5 if provider == "openai" else 1),
        factor("input_cost_per_token", "priority", 2.5),
    ]


def row(provider: str, aliases: list[str], start: int, amounts: list[Any], litellm: Listing) -> list[str]:
    listed = next((litellm[provider, name] for name in aliases if (provider, name) in litellm), {})
    numbers = [amounts[0] if amount is None else amount for amount in amounts] + tier_factors(provider, listed)
    return [provider, " ".join(aliases), str(start), *(f"{float(number):g}" for number in numbers)]


def price_rows(today: datetime.date, litellm: Listing) -> list[list[str]]:
    rows = []
    for provider in data.providers:
        for model in provider.models if provider.id in PROVIDERS else []:
            prices = [getattr(current(model.prices, today), field, None) for field in FIELDS]
            aliases = sorted({name.lower() for name in [model.id, *names(model.match)] if name[-1].isalnum()})
            if prices[0] is None or prices[1] is None or not aliases:
                continue
            for start in sorted({0, *(tier.start for price in prices for tier in getattr(price, "tiers", []))}):
                rows.append(row(PROVIDERS[provider.id], aliases, start, [at(it, start) for it in prices], litellm))
    known = {(cells[0], name) for cells in rows for name in cells[1].split()}
    for (provider_name, name), listed in litellm.items():
        amounts = [1e6 * listed[field] if field in listed else None for field in LITELLM_FIELDS]
        has_one_price = not any(field.endswith("k_tokens") and "above" in field for field in listed)
        # It also lists as free some previews whose price it does not know.
        is_priced = (amounts[0] and amounts[1]) or name.startswith("gemma-")
        if (provider_name, DATED.sub("", name)) not in known and has_one_price and is_priced:
            rows.append(row(provider_name, [name], 0, amounts, litellm))
    return rows


def shutdown_rows(litellm: Listing) -> Iterator[list[str]]:
    successors = {old: new for new, olds in SUCCESSORS.items() for old in olds.split()}
    for (provider, name), model in sorted(litellm.items()):
        if date := model.get("deprecation_date"):
            yield [provider, name, date, successors.get(DATED.sub("", name), "-")]


def write(name: str, comments: list[str], rows: list[list[str]]) -> None:
    lines = [f"# {comment}" for comment in comments] + ["\t".join(cells) for cells in rows]
    (FOLDER / name).write_text("\n".join(lines) + "\n")


def main() -> None:
    today = datetime.date.today()
    litellm = litellm_models()
    first_source = f"genai-prices {version('genai-prices')} (MIT, Pydantic Services Inc.)"
    second_source = f"LiteLLM {version('litellm')} (MIT, Berri AI)"
    price_comments = [
        f"{today}: USD per million tokens, from {first_source} and {second_source}.",
        "provider, names, from this many prompt tokens, input, output, cached input, cache write, "
        "factor of cached input on flex, factor of priority",
    ]
    write("prices.tsv", price_comments, price_rows(today, litellm))
    shutdown_comments = [f"{today}: from {second_source} and OpenAI.", "provider, name, shutdown date, successor"]
    write("shutdowns.tsv", shutdown_comments, list(shutdown_rows(litellm)))


if __name__ == "__main__":
    main()
