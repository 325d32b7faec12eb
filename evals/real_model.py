#!/usr/bin/env python3
"""`race` against `classic` on the embedded model, at about equal search rollouts, scored on cases that no run sees."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

ROOT = Path(__file__).parent.parent
SKILLS = ["faulty-product-reply", "booking-city"]
FRESH_REPEATS = 2


@dataclass(frozen=True)
class Result:
    fresh_score: float
    search_rollouts: int
    iterations: int
    verdict: str


def skillrace(binary: str, scratch: Path, *args: str) -> Any:
    environment = {**os.environ, "SKILLRACE_HOME": str(scratch / "home")}
    done = subprocess.run(
        [binary, *args, "--json"], cwd=scratch, env=environment, capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout)["skills"][0]


def measure(binary: str, name: str, seed: int, *flags: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        shutil.copytree(ROOT / "examples" / name, scratch / name)
        run = skillrace(binary, scratch, "run", name, "--seed", str(seed), *flags)
        tip = subprocess.check_output(["git", "-C", run["private_repo"], "show", f"{run['branch']}:SKILL.md"])
        (scratch / name / "SKILL.md").write_bytes(tip)
        shutil.copy(ROOT / "evals" / "fresh" / f"{name}.csv", scratch / name / "evals" / "cases.csv")
        fresh = skillrace(binary, scratch, "eval", name, "--seed", str(seed), "--repeats", str(FRESH_REPEATS))
    return Result(fresh["pct"], sum(edit["outputs"] for edit in run["edits"]), run["iterations"], run["verdict"])


def summary(results: list[Result]) -> str:
    scores = [result.fresh_score for result in results]
    rollouts = fmean(result.search_rollouts for result in results)
    improved = sum(result.verdict == "improved" for result in results)
    return (
        f"{fmean(scores):.1f} ±{stdev(scores) / len(scores) ** 0.5:.1f}, {rollouts:.0f} rollouts, {improved} improved"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="target/release/skillrace", type=os.path.abspath)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    for name in SKILLS:
        races, classics = [], []
        for seed in range(1, args.seeds + 1):
            race = measure(args.bin, name, seed)
            # The classic rule runs one round an edit, so its round gets the race's mean size.
            size = round(race.search_rollouts / (race.iterations + 1))
            classic = measure(args.bin, name, seed, "--rule", "classic", "-n", str(size))
            print(f"{name} seed {seed}: race {race}, classic {classic}", flush=True)
            races.append(race)
            classics.append(classic)
        first = measure(args.bin, name, 0, "--max-iterations", "0").fresh_score
        print(f"{name}: first {first:.1f}; race {summary(races)}; classic {summary(classics)}", flush=True)


if __name__ == "__main__":
    main()
