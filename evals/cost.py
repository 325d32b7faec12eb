#!/usr/bin/env python3
"""The graded rollouts that $5 buys, against scripted providers that bill by the published rules, and how well
`run` foresees that. Nothing here is a real model."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import random
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean
from typing import Any

BUDGET = 5.0
CASES = 40
CHECKS = 5
SKILL_TOKENS = [3_000, 10_000, 20_000]
ANSWER_TOKENS, ANSWER_REASONING, OTHER_REASONING = 500, 500, 400
WORDS = "keep each answer short name the source state any doubt and use plain words for every step of work".split()


@dataclass(frozen=True)
class Model:
    """USD per million tokens."""

    name: str
    input: float
    output: float
    cached: float
    cache_write: float
    has_flex: bool
    shortest_prefix: int


MODELS = [
    Model("openai:gpt-6.1-terra", 1, 5, 0.05, 1.25, True, 1024),
    Model("anthropic:claude-sonnet-5-6", 2, 10, 0.1, 2.5, False, 512),
    Model("gemini:gemini-3.8-flash", 1.5, 7.5, 0.15, 1.5, True, 4096),
]


@dataclass(frozen=True)
class Tokens:
    plain: int
    read: int
    written: int


def prose(rng: random.Random, tokens: int) -> str:
    """Paragraphs of about 400 bytes, at four bytes a token."""
    paragraphs = (" ".join(rng.choices(WORDS, k=78)) + "." for _ in range(tokens // 100 + 20))
    return "\n\n".join(paragraphs)[: 4 * tokens].strip()


def parts_of(request: dict[str, Any]) -> list[dict[str, Any]]:
    contents = [request.get("system", []), *(message["content"] for message in request["messages"])]
    return [part for content in contents for part in ([{"text": content}] if isinstance(content, str) else content)]


class Provider:
    """One model in all three roles. Every output is distinct, and no edit changes a pass rate."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rng = random.Random(0)
        self.cache: set[bytes] = set()
        self.usd = 0.0
        self.verdicts = 0

    def text_for(self, prompt: str) -> tuple[str, int]:
        """The reply, and the tokens of reasoning before it."""
        if "## Questions" in prompt:
            self.verdicts += 1
            answers = ["yes" if self.rng.random() < 0.7 else "no" for _ in range(CHECKS)]
            verdicts = [
                {"question": n + 1, "reason": prose(self.rng, 18), "answer": it} for n, it in enumerate(answers)
            ]
            return json.dumps({"verdicts": verdicts}), OTHER_REASONING
        if '"hypothesis"' in prompt:
            rule = f"Rule {self.rng.getrandbits(40):x} holds."
            edit = {"hypothesis": "One more rule helps", "targets": ["c0"], "op": "insert", "find": "", "text": rule}
            return json.dumps(edit), OTHER_REASONING
        return prose(self.rng, ANSWER_TOKENS), ANSWER_REASONING

    def breakpoints(self, path: str, request: dict[str, Any]) -> list[int]:
        """The places, in bytes, up to which the prompt is looked for in the cache and then stored."""
        ends, marks = [0], []
        for part in parts_of(request):
            ends.append(ends[-1] + len(part["text"]))
            if "cache_control" in part or "prompt_cache_breakpoint" in part:
                marks.append(ends[-1])
        if self.model.name.startswith("gemini"):
            return list(range(0, ends[-1], 1024))  # It finds any repeated prefix by itself.
        if self.model.name.startswith("anthropic"):
            return marks if path.endswith("/messages") else []
        is_explicit = request.get("prompt_cache_options", {}).get("mode") == "explicit"
        return marks if is_explicit else [*marks, ends[-1]]

    def read_through_cache(self, prompt: str, breakpoints: list[int]) -> Tokens:
        read = stored = 0
        for end in breakpoints:
            if end // 4 >= self.model.shortest_prefix:
                key = hashlib.sha256(prompt[:end].encode()).digest()
                read = end // 4 if key in self.cache else read
                stored = end // 4
                self.cache.add(key)
        return Tokens(len(prompt) // 4 - stored, read, stored - read)

    def answer(self, path: str, request: dict[str, Any]) -> dict[str, Any]:
        model = self.model
        prompt = "".join(part["text"] for part in parts_of(request))
        tokens = self.read_through_cache(prompt, self.breakpoints(path, request))
        text, reasoning = self.text_for(prompt)
        output = len(text) // 4 + reasoning
        is_flex = model.has_flex and request.get("service_tier") == "flex"
        for_input = tokens.plain * model.input + tokens.read * model.cached + tokens.written * model.cache_write
        self.usd += (for_input + output * model.output) / 1e6 * (0.5 if is_flex else 1)
        if path.endswith("/messages"):
            cache = {"cache_read_input_tokens": tokens.read, "cache_creation_input_tokens": tokens.written}
            usage = {"input_tokens": tokens.plain, "output_tokens": output, **cache}
            return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}
        details = {"cached_tokens": tokens.read, "cache_write_tokens": tokens.written}
        return {
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "service_tier": "flex" if is_flex else "default",
            "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": output, "prompt_tokens_details": details},
        }


@contextmanager
def serve(provider: Provider) -> Iterator[str]:
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                body = json.dumps(provider.answer(self.path, request)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None: ...

    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def lay_out(folder: Path, model: Model, tokens: int, url: str) -> None:
    rng = random.Random(tokens)
    (folder / "evals").mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: skill\ndescription: Answers.\n---\n{prose(rng, tokens)}\n")
    cases = (" ".join(f"{rng.getrandbits(24):x}" for _ in range(30)) for _ in range(CASES))
    (folder / "evals/cases.csv").write_text("input\n" + "\n".join(cases))
    checks = "".join(f'[[check]]\nname = "c{n}"\njudge = "Is point {n} met?"\n' for n in range(CHECKS))
    (folder / "evals/suite.toml").write_text('cases = "cases.csv"\n' + checks)
    # A server on this machine is free unless it is priced.
    (folder / "skillrace.toml").write_text(
        f'model = "{model.name}"\n[providers.{model.name.split(":")[0]}]\nbase_url = "{url}"\n[prices."{model.name}"]\n'
        f"input = {model.input}\noutput = {model.output}\ncached_input = {model.cached}\n"
        f"cache_write = {model.cache_write}\n"
    )


@dataclass(frozen=True)
class Result:
    rollouts: int
    edits: int
    usd: float
    foreseen_edits: int
    foreseen_usd: float


def run(binary: str, model: Model, tokens: int, iterations: int) -> Result:
    provider = Provider(model)
    with tempfile.TemporaryDirectory() as scratch, serve(provider) as url:
        lay_out(Path(scratch, "skill"), model, tokens, url)
        flags = ["--budget", str(BUDGET), "--max-iterations", str(iterations), "--target", "100", "--seed", "1"]
        command = [binary, "run", "skill", *flags, "--json"]
        done = subprocess.run(command, cwd=scratch, env={"HOME": scratch}, capture_output=True, text=True)
    foreseen = re.search(r"expected cost: about \$([\d.]+) for (\d+)", done.stderr)
    if done.returncode or not foreseen or provider.usd > BUDGET:
        raise RuntimeError(f"${provider.usd:.2f} billed; {done.stderr[-500:]}")
    edits = json.loads(done.stdout)["skills"][0]["iterations"]
    return Result(provider.verdicts, edits, provider.usd, int(foreseen[2]), float(foreseen[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=os.path.abspath, help="the skillrace to compare with")
    parser.add_argument("--bin", default="target/release/skillrace", type=os.path.abspath)
    parser.add_argument("--iterations", type=int, default=1000, help="lifted by default, so that the budget decides")
    args = parser.parse_args()
    ratios = []
    print("model                        tokens  earlier    now  ratio   edits (foreseen)   billed (foreseen)")
    for model in MODELS:
        for tokens in SKILL_TOKENS:
            earlier, now = (run(binary, model, tokens, args.iterations) for binary in (args.earlier, args.bin))
            ratios.append(now.rollouts / earlier.rollouts)
            print(
                f"{model.name:28} {tokens:6} {earlier.rollouts:8} {now.rollouts:6} {ratios[-1]:6.2f} "
                f"{now.edits:7} ({now.foreseen_edits:3}) {now.usd:14.2f} ({now.foreseen_usd:.2f})",
                flush=True,
            )
    print(f"mean ratio {fmean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
