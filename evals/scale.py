#!/usr/bin/env python3
"""Times each command on a small and a large input, against a loopback mock that answers at once."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from arena.server import Reply, completion, serve

CHECKS = "".join(f'[[check]]\ncontains = "mark{number}"\n' for number in range(4))
RNG = random.Random(1)
WORDS = ["".join(RNG.choices("abcdefghijklmnopqrstuvwxyz", k=RNG.randint(2, 9))) for _ in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(words: int) -> str:
    return " ".join(RNG.choices(WORDS, cum_weights=WEIGHTS, k=words))


def answer(request: dict[str, Any]) -> Reply:
    if request["model"] == "writer":
        return completion(json.dumps({"hypothesis": prose(12), "op": "insert", "find": "", "text": prose(3)}), 50)
    return completion(" ".join(f"mark{number}" for number in range(4) if RNG.random() < 0.6) + " " + prose(80), 100)


def add_skill(folder: Path, cases: int, paragraphs: int) -> None:
    (folder / "evals").mkdir(parents=True)
    body = "\n\n".join(prose(50) for _ in range(paragraphs))
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: Use when {prose(25)}\n---\n{body}\n")
    (folder / "evals/cases.csv").write_text("input\n" + "".join(prose(20) + "\n" for _ in range(cases)))
    (folder / "evals/suite.toml").write_text('cases = "cases.csv"\n' + CHECKS)


def lay_out(root: Path, url: str) -> None:
    (root / "skillrace.toml").write_text(
        f'model = "mock:m"\nproposer = "mock:writer"\n[providers.mock]\nbase_url = "{url}"\n'
    )
    for name, cases, paragraphs in [
        ("plain/small", 20, 20),
        ("plain/many-cases", 50_000, 20),
        ("plain/long", 20, 1000),
        ("plain/many-files", 20, 20),
        ("huge/small", 20, 20),
    ]:
        add_skill(root / name, cases, paragraphs)
    (root / "plain/many-files/references").mkdir()
    for number in range(1_000):
        (root / f"plain/many-files/references/part-{number}.md").write_text(prose(3_200))
    for number in range(5_000):
        add_skill(root / "library" / f"{WORDS[number % 900]}-{number}", 1, 20)
    for number in range(50_000):
        (root / "huge" / str(number % 200)).mkdir(exist_ok=True)
        (root / "huge" / str(number % 200) / str(number)).write_text(str(number))
    for repository in ["plain", "huge", "library"]:
        for command in [["init", "-q"], ["add", "."], ["-c", "gc.auto=0", "commit", "-q", "-m", "Add"]]:
            identity = ["-c", "user.name=scale", "-c", "user.email=scale@example.com"]
            subprocess.run(["git", *identity, *command], cwd=root / repository, check=True)


def age_store(store: Path) -> None:
    """Repeats the jobs so far into a year of nightly runs of ten skills, without their outputs, as retention leaves them."""
    with sqlite3.connect(store) as db:
        (job,) = db.execute("SELECT min(id) FROM jobs WHERE kind = 'run'").fetchone()
        for _ in range(3650):
            columns = "kind, skill, pid, started, ended, summary"
            copy = db.execute(
                f"INSERT INTO jobs ({columns}, has_outputs) SELECT {columns}, 0 FROM jobs WHERE id = ?", [job]
            ).lastrowid
            db.execute("INSERT INTO states SELECT ?, state FROM states WHERE job = ?", [copy, job])
            db.execute("INSERT INTO iterations SELECT ?, number, record FROM iterations WHERE job = ?", [copy, job])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="target/release/skillrace", type=os.path.abspath)
    binary = parser.parse_args().bin
    with tempfile.TemporaryDirectory() as scratch, serve(answer) as url:
        root = Path(scratch)
        lay_out(root, url)

        def timed(arguments: str) -> None:
            start, environment = time.perf_counter(), {"HOME": scratch}
            child = subprocess.Popen(
                [binary, *arguments.split()],
                cwd=root,
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, used = os.wait4(child.pid, 0)
            cpu, code = used.ru_utime + used.ru_stime, os.waitstatus_to_exitcode(status)
            print(f"{time.perf_counter() - start:7.3f} s, {cpu:7.3f} s of CPU, exit {code}: {arguments}", flush=True)

        for skill in ["plain/small", "huge/small", "plain/long", "plain/many-files", "plain/many-cases"]:
            for command in [
                "run --seed 1",
                "report",
                "merge",
                "try",
                "try --finish",
                "audit",
                "verify",
                "export --csv",
            ]:
                timed(f"{command} {skill}")
            timed(f"eval {skill} --against HEAD")
        # The difference is what the iterations cost.
        for skill, iterations in itertools.product(["plain/small", "plain/many-files"], [0, 30]):
            timed(f"run {skill} --seed 1 --max-iterations {iterations} --fresh")
        timed("run plain/many-cases --max-iterations 200 -n 100 --seed 1")
        timed("report plain/many-cases --html")
        timed("compare plain/small")
        for command in ["lint", "curate --proposer none", "eval"]:
            timed(f"{command} plain/small")
            timed(f"{command} library")
        age_store(root / ".skillrace/store.sqlite")
        for command in ["status", "report plain/small", "run plain/small --seed 1"]:
            timed(command)


if __name__ == "__main__":
    main()
