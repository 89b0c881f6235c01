"""A `vsm serve` process that many threads call at once, and that a test may kill at any moment.

The SDK's client hides its process, so this speaks the stateless revision of MCP itself.
"""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from support.workspace import PATIENCE, VSM, Json, Workspace

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def read_result(message: Json) -> Json:
    """A tool's structured result. A gate's bare one is put in the same form."""
    result = message.get("result", {})
    if "outcome" in (structured := result.get("structuredContent", {})):
        return dict(structured)
    text = "".join(block["text"] for block in result.get("content", []))
    if code := result.get("_meta", {}).get("vsm/code"):
        return {"outcome": "refused", "code": code, "message": text}
    if result and not result.get("isError"):
        return {"outcome": "ok", "reply": text}
    return {"outcome": "error", "message": json.dumps(message)}


class Replica:
    def __init__(self, workspace: Workspace, machine: Path, *flags: str) -> None:
        with (workspace.folder / "serve.log").open("ab") as log:
            self.process = subprocess.Popen(
                [VSM, "serve", machine, *workspace.store_flags(), *flags],
                cwd=workspace.folder,
                env=workspace.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Like a terminal's foreground job, it leads a process group.
                process_group=0,
                # SIGXFSZ stays ignored, so that a limit on file sizes fails writes as a full disk does.
                restore_signals=False,
            )
        self.has_answered = threading.Event()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Json]] = {}
        self._is_gone = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def call(self, tool: str, **arguments: Any) -> Json:
        return self.send(tool, **arguments).result(PATIENCE)

    def send(self, tool: str, **arguments: Any) -> Future[Json]:
        """The result to come. Its outcome is `lost` if the server dies first, and `error` if it fails."""
        assert self.process.stdin
        future: Future[Json] = Future()
        number = next(self._ids)
        params = {"name": tool, "arguments": arguments, "_meta": META}
        line = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
        with self._lock, suppress(BrokenPipeError):
            if self._is_gone:
                future.set_result({"outcome": "lost"})
            else:
                self._waiting[number] = future
                self.process.stdin.write(line.encode() + b"\n")
                self.process.stdin.flush()
        return future

    def kill(self) -> None:
        self.process.kill()
        self._reader.join()
        with suppress(BrokenPipeError), self.process:
            pass

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            # A line that the kill cut short acknowledges nothing.
            message = json.loads(line) if line.endswith(b"\n") else {}
            if future := self._waiting.pop(message.get("id", 0), None):
                self.has_answered.set()
                future.set_result(read_result(message))
        with self._lock:
            self._is_gone = True
            for future in self._waiting.values():
                future.set_result({"outcome": "lost"})
