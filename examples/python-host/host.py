#!/usr/bin/env python3
"""A small goalpost host, in the standard library alone.

    GOALPOST_URL=... GOALPOST_TOKEN=... host.py SESSION AGENT [ARGUMENT]...

It serves one session in the current directory until the goal stops. For each round it runs
the agent's command with the prompt on standard input. docs/hosts.md explains each step, and
lists what a host for real use adds.
"""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CHECK_SECONDS = 300
ROUND_SECONDS = 3600
POLL_SECONDS = 50
MAX_OUTPUT_BYTES = 32_000
# Neither the agent nor a check may see the token.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("GOALPOST_", "GIT_"))}


class Server:
    def __init__(self, session: str) -> None:
        base = os.environ["GOALPOST_URL"].rstrip("/")
        self.url = f"{base}/v1/sessions/{urllib.parse.quote(session, safe='')}"
        self.headers = {
            "Authorization": f"Bearer {os.environ['GOALPOST_TOKEN']}",
            "Content-Type": "application/json",
        }

    def commands(self, after: int) -> list[Json]:
        answer = self._ask(f"/commands?after={after}&wait={POLL_SECONDS}", None)
        return list(answer["commands"])

    def send(self, kind: str, **fields: object) -> None:
        """The event keeps its id when it is sent again, so the server applies it once."""
        event = {"id": uuid.uuid4().hex, "type": f"session.{kind}", **fields}
        self._ask("/events", json.dumps([event]).encode())

    def claim(self, seq: int) -> bool:
        """False when the offer was withdrawn, or another host has it."""
        try:
            self.send("execution.started", command=seq)
        except urllib.error.HTTPError as refusal:
            if refusal.code != http.HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def _ask(self, path: str, body: bytes | None) -> Json:
        request = urllib.request.Request(self.url + path, body, self.headers)
        while True:
            try:
                with urllib.request.urlopen(request, timeout=POLL_SECONDS + 30) as answer:
                    return dict(json.load(answer))
            except urllib.error.HTTPError as refusal:
                if refusal.code not in (429, 502, 503, 504):
                    raise
            except (OSError, http.client.HTTPException) as error:
                print(f"trying again: {error}", file=sys.stderr)
            time.sleep(1)


class Baseline:
    """The files as they are now, in a git directory of its own: the user's is not touched."""

    def __init__(self, git_dir: Path) -> None:
        self.env = ENVIRONMENT | {
            "GIT_DIR": str(git_dir),
            "GIT_WORK_TREE": ".",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._git("init", "--quiet")
        self.id = self._tree()

    def diff(self) -> str:
        return self._git("diff-tree", "-r", "--patch", "-M", self.id, self._tree())

    def _tree(self) -> str:
        self._git("add", "--all")
        return self._git("write-tree").strip()

    def _git(self, *args: str) -> str:
        return subprocess.check_output(["git", *args], env=self.env).decode(errors="replace")


def run(command: list[str], prompt: str, seconds: int) -> tuple[int | None, str]:
    """The exit code, or None after the time limit, and the end of the output."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=ENVIRONMENT,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(prompt.encode(), seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        output.seek(max(0, output.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        return child.returncode, output.read().decode(errors="replace")


def play_round(server: Server, offer: Json, agent: list[str], baseline: Baseline) -> None:
    if not server.claim(offer["seq"]):
        return
    print(f"round {offer['round']}", flush=True)
    exit_code, output = run(agent, offer["prompt"], ROUND_SECONDS)
    if exit_code != 0:
        server.send("execution.failed", error=f"the agent ended with {exit_code}: {output}")
        return
    # What the agent printed is prose, and no evidence. Only the diff and the checks are sent.
    diff = baseline.diff()
    checks = []
    for check in offer["checks"]:
        exit_code, output = run(["sh", "-c", check], "", CHECK_SECONDS)
        checks.append({"command": check, "exit_code": exit_code, "output": output})
    server.send("execution.succeeded", goal=offer["goal"], diff=diff, checks=checks)


def serve(server: Server, agent: list[str], state: Path) -> bool:
    """Whether the goal completed."""
    baselines: dict[str, Baseline] = {}
    after = 0
    while True:
        for command in server.commands(after):
            after, goal = command["seq"], command.get("goal", "")
            if command["type"] == "attach" and goal not in baselines:
                baselines = {goal: Baseline(state / uuid.uuid4().hex)}
                server.send("attached", goal=goal, baseline=baselines[goal].id)
            elif command["type"] == "round":
                play_round(server, command, agent, baselines[goal])
            elif command["type"] == "notice" and goal in baselines:
                print(command["text"])
                return bool(command["phase"] == "completed")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if serve(Server(sys.argv[1]), sys.argv[2:], Path(folder)) else 1)
