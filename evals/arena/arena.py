#!/usr/bin/env python3
"""Measures true gain per dollar. `peers` prints the table kept in peers.tsv; `product` holds skillrace against it."""

from __future__ import annotations

import argparse
import csv
import os
import sys
from dataclasses import dataclass
from multiprocessing import Pool
from pathlib import Path
from statistics import fmean, stdev

import product
from peers import PEERS
from world import KINDS, Kind, World

BUDGET = 1000  # rollouts


@dataclass(frozen=True)
class Trial:
    gain: float
    claimed: float
    verdict: str = ""
    covered: bool = False
    overspent: bool = False


def peer_trial(peer: str, kind: Kind, budget: int, seed: int) -> Trial:
    world = World(kind, seed)
    skill, claimed = PEERS[peer](world, budget)
    return Trial(world.truth(skill) - world.truth(world.first_body()), claimed)


def product_trial(binary: str, iterations: int, kind: Kind, seed: int) -> Trial:
    world = World(kind, seed)
    skill, said = product.run(binary, world, BUDGET, iterations)
    gain = world.truth(skill) - world.truth(world.first_body())
    covered = said["gain_low"] - 1e-6 <= gain <= said["gain_high"] + 1e-6
    return Trial(gain, said["gain"], said["verdict"], covered, world.spent > BUDGET + 1e-6)


def mean_and_error(values: list[float]) -> tuple[float, float]:
    return fmean(values), stdev(values) / len(values) ** 0.5


def bias(trials: list[Trial]) -> float:
    """How far the mean claim is from the mean truth, beyond two standard errors."""
    excess, error = mean_and_error([trial.claimed - trial.gain for trial in trials])
    return max(0.0, abs(excess) - 2 * error)


def print_peers(kinds: dict[str, Kind], seeds: range, jobs: int) -> None:
    print("world\tpeer\tbudget\tgain\terror\tclaimed")
    with Pool(jobs) as pool:
        for name, kind in kinds.items():
            for peer in PEERS:
                for budget in (BUDGET, 2 * BUDGET, 4 * BUDGET):
                    trials = pool.starmap(peer_trial, [(peer, kind, budget, seed) for seed in seeds])
                    gain, error = mean_and_error([trial.gain for trial in trials])
                    claimed = fmean(trial.claimed for trial in trials)
                    print(f"{name}\t{peer}\t{budget}\t{gain:.2f}\t{error:.2f}\t{claimed:.2f}", flush=True)


def judge_product(binary: str, iterations: int, kinds: dict[str, Kind], seeds: range, jobs: int, table: Path) -> bool:
    """Prints the product beside the best peer of each world, then every target. True when all hold."""
    rows = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
    with Pool(jobs) as pool:
        results = {
            name: pool.starmap(product_trial, [(binary, iterations, kind, seed) for seed in seeds])
            for name, kind in kinds.items()
        }

    def best(world: str, budget: int) -> float:
        return max(float(row["gain"]) for row in rows if row["world"] == world and int(row["budget"]) == budget)

    print("world       skillrace $5   claimed   best peer at $5     $10     $20")
    for name, trials in results.items():
        gain, error = mean_and_error([trial.gain for trial in trials])
        claimed = fmean(trial.claimed for trial in trials)
        peers = "".join(f"{best(name, times * BUDGET):8.2f}" for times in (1, 2, 4))
        print(f"{name:10} {gain:7.2f} ±{error:.2f} {claimed:9.2f} {peers:>33}")

    gains = {name: fmean(trial.gain for trial in trials) for name, trials in results.items() if kinds[name].fixes}
    every = [trial for trials in results.values() for trial in trials]
    flat = [trial for name, trials in results.items() if not kinds[name].fixes for trial in trials]
    large = [trial for trial in every if trial.gain >= 5]
    targets = [
        ("runs over budget", sum(trial.overspent for trial in every), "<=", 0),
        ("bias of the claim, worst world", max(map(bias, results.values())), "<=", 0.5),
        (
            "95% intervals that hold the truth",
            fmean([t.covered for t in every if t.verdict != "unchanged"] or [1]),
            ">=",
            0.92,
        ),
    ]
    if gains:
        targets += [
            (
                "gain at $5 / best peer's at $10, mean",
                fmean(g / best(n, 2 * BUDGET) for n, g in gains.items()),
                ">=",
                1,
            ),
            (
                "gain at $5 / best peer's at $5, worst world",
                min(g / best(n, BUDGET) for n, g in gains.items()),
                ">=",
                1,
            ),
        ]
        # An exact interval on 18 sealed cases proves no small gain, so this is a figure and no target.
        print(f"      true gains of 5+ called improved: {fmean([t.verdict == 'improved' for t in large] or [0]):.2f}")
    if flat:
        targets += [
            ("called improved where no edit helps", fmean(t.verdict == "improved" for t in flat), "<=", 0.05),
            ("true gain where no edit helps", fmean(trial.gain for trial in flat), ">=", -0.4),
        ]
    short = []
    for label, value, sign, target in targets:
        holds = value <= target if sign == "<=" else value >= target
        print(f"{'ok   ' if holds else 'SHORT'} {label}: {value:.2f} (target {sign} {target})")
        short += [] if holds else [f"{label} {value:.2f}"]
    print("; ".join(short) or "all targets hold")
    return not short


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("who", choices=["peers", "product"])
    parser.add_argument("--bin", default="target/release/skillrace")
    parser.add_argument("--worlds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=100, help="peers.tsv is made with 100")
    parser.add_argument("--iterations", type=int, default=1000, help="lifted by default, so that the budget decides")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    kinds, seeds = {name: KINDS[name] for name in args.worlds}, range(args.seeds)
    if args.who == "peers":
        print_peers(kinds, seeds, args.jobs)
        return 0
    table = Path(__file__).with_name("peers.tsv")
    return 0 if judge_product(os.path.abspath(args.bin), args.iterations, kinds, seeds, args.jobs, table) else 1


if __name__ == "__main__":
    sys.exit(main())
