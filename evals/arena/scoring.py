"""What both benchmarks do with their trials: hold them against the peers' table and the targets."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import product
from world import World


@dataclass(frozen=True)
class Trial:
    gain: float  # the true gain of the run's branch
    merged: float  # the same of the user's file after `merge`
    claimed: float
    verdict: str
    covered: bool
    overspent: bool


@dataclass(frozen=True)
class Target:
    label: str
    value: float
    sign: str
    bar: float


class PeerTable:
    def __init__(self, path: Path) -> None:
        self.rows = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))

    def best(self, world: str, budget: int) -> float:
        return max(float(row["gain"]) for row in self.rows if row["world"] == world and int(row["budget"]) == budget)


def product_trial(binary: str, world: World, budget: int, iterations: int) -> Trial:
    result = product.run(binary, world, budget, iterations)
    first, said = world.truth(world.first_body()), result.said
    gain = world.truth(result.tip) - first
    covered = said["gain_low"] - 1e-6 <= gain <= said["gain_high"] + 1e-6
    merged = world.truth(result.merged) - first
    return Trial(gain, merged, said["gain"], said["verdict"], covered, world.spent > budget + 1e-6)


def mean_and_error(values: list[float]) -> tuple[float, float]:
    return fmean(values), stdev(values) / len(values) ** 0.5


def bias(trials: list[Trial]) -> float:
    """How far the mean claim is from the mean truth, beyond two standard errors."""
    excess, error = mean_and_error([trial.claimed - trial.gain for trial in trials])
    return max(0.0, abs(excess) - 2 * error)


def all_hold(targets: list[Target]) -> bool:
    """Prints each target, and those that fall short once more."""
    short = []
    for target in targets:
        holds = target.value <= target.bar if target.sign == "<=" else target.value >= target.bar
        print(f"{'ok   ' if holds else 'SHORT'} {target.label}: {target.value:.2f} (target {target.sign} {target.bar})")
        short += [] if holds else [f"{target.label} {target.value:.2f}"]
    print("; ".join(short) or "all targets hold")
    return not short
