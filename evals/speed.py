#!/usr/bin/env python3
"""The fan-out against a loopback mock with a fixed latency, beside promptfoo if it is given, and start-up time."""

from __future__ import annotations

import argparse
import asyncio
import json
import math
import multiprocessing
import os
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

LATENCY = 0.2
CHECKS = ["alpha", "beta", "gamma"]
SKILL = "Answer the request with care, in full sentences.\n" * 40
BODY = json.dumps(
    {
        "choices": [
            {"message": {"role": "assistant", "content": "alpha beta " + "word " * 100}, "finish_reason": "stop"}
        ],
        "usage": {"prompt_tokens": 500, "completion_tokens": 100, "total_tokens": 600},
    }
)
REPLY = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: float


def serve(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
                await asyncio.sleep(LATENCY)
                writer.write(REPLY)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=4096)).serve_forever()

    asyncio.run(forever())


def timed(command: list[str], folder: Path, good_codes: tuple[int, ...] = (0,)) -> Usage:
    quiet = {
        f"PROMPTFOO_DISABLE_{what}": "1"
        for what in ["TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG", "ERROR_LOG"]
    }
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OPENAI_API_KEY": "dummy", **quiet}
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in good_codes:
        raise RuntimeError(f"{command} ended with status {status}")
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def lay_out(folder: Path, url: str, cases: int) -> None:
    """The same skill, cases and checks for both tools. The model is priced, so that every call goes through the ledger."""
    (folder / "evals").mkdir()
    (folder / "SKILL.md").write_text(SKILL)
    (folder / "evals/cases.csv").write_text("input\n" + "".join(f"Request number {case}\n" for case in range(cases)))
    (folder / "evals/suite.toml").write_text(
        'cases = "cases.csv"\n' + "".join(f'[[check]]\ncontains = "{word}"\n' for word in CHECKS)
    )
    (folder / "skillrace.toml").write_text(
        f'model = "mock:m"\n[providers.mock]\nbase_url = "{url}"\n[prices."mock:m"]\ninput = 0.01\noutput = 0.01\n'
    )
    config = {
        "prompts": [json.dumps([{"role": "system", "content": SKILL}, {"role": "user", "content": "{{input}}"}])],
        "providers": [{"id": "openai:chat:m", "config": {"apiBaseUrl": url}}],
        "defaultTest": {"assert": [{"type": "contains", "value": word} for word in CHECKS]},
        "tests": "file://evals/cases.csv",
    }
    (folder / "promptfoo.json").write_text(json.dumps(config))


def report(name: str, cases: int, concurrency: int, usage: Usage) -> None:
    ideal = math.ceil(cases / concurrency) * LATENCY
    print(
        f"{name:10} {cases:6} cases, {concurrency:3} at once: {usage.wall / ideal:.3f} of the ideal time, "
        f"{1000 * usage.cpu / cases:.2f} ms of CPU a rollout, {usage.megabytes:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="target/release/skillrace", type=os.path.abspath)
    parser.add_argument("--promptfoo", help="the path of its executable")
    args = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
    for cases, concurrency in [(1, 1), (5_000, 64), (50_000, 512)]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            lay_out(folder, f"http://127.0.0.1:{listener.getsockname()[1]}/v1", cases)
            command = [args.bin, "eval", ".", "--json", "--concurrency", str(concurrency)]
            if cases == 1:
                overheads = sorted(timed(command, folder).wall - LATENCY for _ in range(11))
                print(f"start-up and shut-down of an eval: {1000 * overheads[5]:.1f} ms")
                continue
            ours = timed(command, folder)
            report("skillrace", cases, concurrency, ours)
            if args.promptfoo and cases == 5_000:
                flags = [
                    "-c",
                    "promptfoo.json",
                    "-j",
                    str(concurrency),
                    "--no-cache",
                    "--no-table",
                    "--no-progress-bar",
                ]
                theirs = timed([args.promptfoo, "eval", *flags], folder, good_codes=(0, 100))
                report("promptfoo", cases, concurrency, theirs)
                print(f"skillrace uses {ours.cpu / theirs.cpu:.3f} of promptfoo's CPU")


if __name__ == "__main__":
    main()
