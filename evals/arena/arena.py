#!/usr/bin/env python3
"""Measures true gain per dollar. `peers` prints the table kept in peers.tsv; `product` holds skillrace against it."""

from __future__ import annotations

import argparse
import os
import sys
from multiprocessing import Pool
from pathlib import Path
from statistics import fmean

from peers import PEERS
from scoring import PeerTable, Target, Trial, all_hold, bias, mean_and_error, product_trial
from world import KINDS, Kind, World

BUDGET = 1000  # rollouts


def peer_trial(peer: str, kind: Kind, budget: int, seed: int) -> tuple[float, float]:
    """The true gain, and the one that the peer claims."""
    world = World(kind, seed)
    skill, claimed = PEERS[peer](world, budget)
    return world.truth(skill) - world.truth(world.first_body()), claimed


def trial_in(binary: str, iterations: int, kind: Kind, seed: int) -> Trial:
    return product_trial(binary, World(kind, seed), BUDGET, iterations)


def print_peers(kinds: dict[str, Kind], seeds: range, jobs: int) -> None:
    print("world\tpeer\tbudget\tgain\terror\tclaimed")
    with Pool(jobs) as pool:
        for name, kind in kinds.items():
            for peer in PEERS:
                for budget in (BUDGET, 2 * BUDGET, 4 * BUDGET):
                    trials = pool.starmap(peer_trial, [(peer, kind, budget, seed) for seed in seeds])
                    gain, error = mean_and_error([gain for gain, _ in trials])
                    claimed = fmean(claimed for _, claimed in trials)
                    print(f"{name}\t{peer}\t{budget}\t{gain:.2f}\t{error:.2f}\t{claimed:.2f}", flush=True)


def judge_product(binary: str, iterations: int, kinds: dict[str, Kind], seeds: range, jobs: int, table: Path) -> bool:
    """Prints the product beside the best peer of each world, then every target. True when all hold."""
    best = PeerTable(table).best
    with Pool(jobs) as pool:
        results = {
            name: pool.starmap(trial_in, [(binary, iterations, kind, seed) for seed in seeds])
            for name, kind in kinds.items()
        }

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
    coverage = fmean([trial.covered for trial in every if trial.verdict != "unchanged"] or [1])
    targets = [
        Target("runs over budget", sum(trial.overspent for trial in every), "<=", 0),
        Target("bias of the claim, worst world", max(map(bias, results.values())), "<=", 0.5),
        Target("95% intervals that hold the truth", coverage, ">=", 0.92),
    ]
    if gains:
        worst = min(gain / best(name, BUDGET) for name, gain in gains.items())
        targets.append(Target("gain at $5 / best peer's at $5, worst world", worst, ">=", 1))
        at_half = fmean(gain / best(name, 2 * BUDGET) for name, gain in gains.items())
        print(f"goal  gain at $5 / best peer's at $10, mean: {at_half:.2f} (goal >= 1)")
        found = fmean([trial.verdict == "improved" for trial in large] or [0])
        print(f"goal  true gains of 5+ called improved: {found:.2f} (goal >= 0.8)")
    if flat:
        targets += [
            Target("called improved where no edit helps", fmean(t.verdict == "improved" for t in flat), "<=", 0.05),
            Target("true gain where no edit helps", fmean(trial.gain for trial in flat), ">=", -0.4),
        ]
    return all_hold(targets)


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
