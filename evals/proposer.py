#!/usr/bin/env python3
"""What each optimizer's proposer gains with one real generator and one proposer model, on cases that none of them saw.

All calls pass through a meter, which prices them alike. GEPA needs `gepa==0.1.4`."""

from __future__ import annotations

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import tempfile
import threading
import urllib.request
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from arena.server import Reply, completion, serve

ARMS = ["skillrace", "earlier", "gepa"]
ROLLOUT_USD = 0.005
# A proposal costs this many rollouts, and one more for so many bytes of its prompt and its reply.
PROPOSAL_ROLLOUTS, BYTES_A_ROLLOUT = 3, 2000
GEPA_VALIDATION_SHARE = 0.3
SETTINGS = """model = "meter:generator"
proposer = "meter:proposer"
temperature = 0.0
timeout = "1h"
max_output_tokens = 4096
max_answer_tokens = 1000
[providers.meter]
base_url = "{url}"
[prices."meter:generator"]
input = 0.0
output = 5.0
[prices."meter:proposer"]
input = 0.0
output = 50.0
"""
# The output tokens that cost one rollout, at those prices.
TOKENS_A_ROLLOUT = {"generator": 1000, "proposer": 100}

Case = dict[str, str]


@dataclass(frozen=True)
class Task:
    folder: Path
    model: str

    @staticmethod
    def parse(argument: str) -> Task:
        folder, model = argument.split("=", 1)
        return Task(Path(folder).resolve(), model)

    def cases(self) -> list[Case]:
        return list(csv.DictReader((self.folder / "evals/cases.csv").read_text().splitlines()))

    def fresh_cases(self) -> list[Case]:
        return list(csv.DictReader(Path(f"{self.folder}-fresh.csv").read_text().splitlines()))


@cache
def generate(url: str, model: str, messages: str) -> str:
    """The temperature is 0, so an answer is computed once. It is paid for each time."""
    body = json.dumps({"model": model, "messages": json.loads(messages), "temperature": 0}).encode()
    request = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return str(json.load(response)["choices"][0]["message"]["content"])


class Meter:
    """Stands between one run and its two models. Costs are in rollouts."""

    def __init__(self, args: argparse.Namespace, task: Task, run: str) -> None:
        self.args, self.task, self.run = args, task, run
        self.spent = 0.0
        self.system = ""
        self.lock = threading.Lock()

    def propose(self, prompt: str) -> tuple[str, float]:
        environment = {**os.environ, "BENCHMARK_RUN": self.run}
        reply = subprocess.check_output(self.args.proposer, shell=True, input=prompt, text=True, env=environment)
        cost = PROPOSAL_ROLLOUTS + len((prompt + reply).encode()) / BYTES_A_ROLLOUT
        with self.lock:
            self.spent += cost
        return reply, cost

    def answer(self, request: dict[str, Any]) -> Reply:
        messages = request["messages"]
        if request["model"] == "proposer":
            text, cost = self.propose("\n\n".join(message["content"] for message in messages))
        else:
            text, cost = generate(self.args.generator, self.task.model, json.dumps(messages)), 1
            with self.lock:
                self.spent += cost
                self.system = messages[0]["content"]
        return completion(text, round(cost * TOKENS_A_ROLLOUT[request["model"]]))


class Trial:
    """One optimizer on its own copy of a task."""

    def __init__(self, meter: Meter, scratch: Path, url: str, seed: int) -> None:
        self.meter, self.scratch, self.seed = meter, scratch, seed
        self.args, self.task = meter.args, meter.task
        self.skill = scratch / self.task.folder.name
        shutil.copytree(self.task.folder, self.skill, copy_function=shutil.copyfile)
        for path in [self.skill, *self.skill.rglob("*")]:
            path.chmod(0o700)
        (scratch / "skillrace.toml").write_text(SETTINGS.format(url=url))

    def call(self, binary: str, command: str, *flags: str) -> subprocess.CompletedProcess[str]:
        # Each binary has a store of its own, since a later one would upgrade it.
        environment = {"SKILLRACE_HOME": str(self.scratch / f"home-{hash(binary)}")}
        line = [binary, command, self.skill.name, *flags, "--json"]
        return subprocess.run(line, cwd=self.scratch, env=environment, capture_output=True, text=True)

    def rollouts(self, cases: list[Case]) -> list[dict[str, Any]]:
        """The skill's graded outputs on these cases, in their order."""
        with (self.skill / "evals/cases.csv").open("w") as file:
            writer = csv.DictWriter(file, list(cases[0]))
            writer.writeheader()
            writer.writerows(cases)
        self.call(self.args.bin, "eval", "--budget", "100").check_returncode()
        exported = json.loads(self.call(self.args.bin, "export").stdout)["rollouts"]
        newest = max(rollout["job"] for rollout in exported)
        by_input = {rollout["input"]: rollout for rollout in exported if rollout["job"] == newest}
        return [by_input[case["input"]] for case in cases]

    def fresh_score(self) -> float:
        return 100 * fmean(map(score_of, self.rollouts(self.task.fresh_cases())))

    def run_skillrace(self, binary: str) -> None:
        limits = ["--budget", str(self.args.budget * ROLLOUT_USD), "--max-iterations", "1000", "--target", "100"]
        self.call(binary, "run", *limits, "--seed", str(self.seed)).check_returncode()
        # What counts is the user's file, and `merge` may refuse.
        self.call(binary, "merge")

    def write_whole_prompt(self, text: str) -> None:
        shutil.rmtree(self.skill / "references", ignore_errors=True)
        (self.skill / "SKILL.md").write_text(f"---\nname: {self.skill.name}\ndescription: A task.\n---\n{text}\n")

    def run_gepa(self) -> None:
        """GEPA rewrites the whole system prompt, the references included."""
        gepa = import_module("gepa")
        trial = self

        class Adapter:
            propose_new_texts = None

            def evaluate(self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False) -> Any:
                trial.write_whole_prompt(candidate["skill"])
                rollouts = trial.rollouts(batch)
                traces = list(map(reflection_on, batch, rollouts)) if capture_traces else None
                return gepa.EvaluationBatch(rollouts, list(map(score_of, rollouts)), traces)

            def make_reflective_dataset(self, candidate: Any, evaluated: Any, components: Any) -> Any:
                return {"skill": evaluated.trajectories}

        class Quiet:
            def log(self, message: str) -> None: ...

        cases = self.task.cases()
        random.Random(self.seed).shuffle(cases)
        self.rollouts(cases[:1])
        self.meter.spent = 0
        cut = round(GEPA_VALIDATION_SHARE * len(cases))
        result = gepa.optimize(
            {"skill": self.meter.system},
            trainset=cases[cut:],
            valset=cases[:cut],
            adapter=Adapter(),
            reflection_lm=lambda prompt: self.meter.propose(prompt)[0],
            stop_callbacks=lambda _: self.meter.spent >= self.args.budget,
            logger=Quiet(),
            seed=self.seed,
        )
        self.write_whole_prompt(result.best_candidate["skill"])


def score_of(rollout: dict[str, Any]) -> float:
    return fmean(grade["passed"] is True for grade in rollout["grades"])


def reflection_on(case: Case, rollout: dict[str, Any]) -> dict[str, str]:
    failed = [f"{grade['check']}: {grade['reason']}" for grade in rollout["grades"] if not grade["passed"]]
    feedback = f"Expected: {case.get('expected')}. Failed checks: {'; '.join(failed)}" if failed else "Correct."
    return {"Inputs": case["input"], "Generated Outputs": rollout["output"]["text"], "Feedback": feedback}


def measure(args: argparse.Namespace, task: Task, arm: str, seed: int) -> dict[str, Any]:
    meter = Meter(args, task, f"{task.folder.name}-{arm}-{seed}")
    with tempfile.TemporaryDirectory() as scratch, serve(meter.answer) as url:
        trial = Trial(meter, Path(scratch), url, seed)
        if arm == "gepa":
            trial.run_gepa()
        elif arm != "first":
            trial.run_skillrace(args.earlier if arm == "earlier" else args.bin)
        spent = meter.spent
        return {"task": task.folder.name, "arm": arm, "seed": seed, "spent": spent, "score": trial.fresh_score()}


def print_table(results: list[dict[str, Any]]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[result["task"], result["arm"]].append(result)
    for (task, arm), group in sorted(groups.items()):
        scores = [result["score"] for result in group]
        error = f"±{stdev(scores) / len(scores) ** 0.5:.1f}" if len(scores) > 1 else ""
        spent = fmean(result["spent"] for result in group)
        print(f"{task:12} {arm:10} {fmean(scores):5.1f} {error:5} {len(scores)} runs of {spent:.0f} rollouts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Task.parse, metavar="FOLDER=MODEL", help="with FOLDER-fresh.csv")
    parser.add_argument("--generator", required=True, metavar="URL", help="a chat completions server that has MODEL")
    parser.add_argument("--proposer", required=True, metavar="COMMAND", help="answers stdin; $BENCHMARK_RUN is set")
    parser.add_argument("--results", required=True, type=Path, help="gets a line a run; those in it are not repeated")
    parser.add_argument("--bin", default="target/release/skillrace", type=os.path.abspath)
    parser.add_argument("--earlier", type=os.path.abspath, help="the skillrace to compare with")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--budget", type=int, default=300, help="in rollouts")
    args = parser.parse_args()
    if "earlier" in args.arms and not args.earlier:
        parser.error("name the earlier binary with --earlier, or leave that arm out")
    args.results.touch()
    results = [json.loads(line) for line in args.results.read_text().splitlines()]
    for task in args.tasks:
        for arm, seed in [("first", 0)] + [(arm, seed) for seed in args.seeds for arm in args.arms]:
            if not any((it["task"], it["arm"], it["seed"]) == (task.folder.name, arm, seed) for it in results):
                results.append(measure(args, task, arm, seed))
                with args.results.open("a") as file:
                    print(json.dumps(results[-1]), file=file)
    print_table(results)


if __name__ == "__main__":
    main()
