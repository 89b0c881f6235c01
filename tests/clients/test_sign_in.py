"""Where `vsm serve` writes the link with which a person signs in."""

import os
import pty
import subprocess
import sys
from collections.abc import Iterable
from urllib.parse import urlsplit

import httpx2
import pytest

from support.workspace import PATIENCE, VSM, Workspace

DOOR = "machine Door; state Shut; final state Open; start -> Shut; transition open: Shut -> Open by user;"
# Runs a command with the terminal on standard input as its controlling terminal.
ATTACH = """
import fcntl, os, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def serve(
    workspace: Workspace, store: str, *launcher: str, stderr: int, stdin: int | None = None
) -> subprocess.Popen[str]:
    (workspace.folder / "door.vsm").write_text(DOOR)
    return subprocess.Popen(
        [*launcher, VSM, "serve", "door.vsm", "--http", "0", "--store", store],
        cwd=workspace.folder,
        env=workspace.environment,
        stdout=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        stdin=stdin,
        stderr=stderr,
    )


def until(lines: Iterable[str] | None, part: str) -> str:
    text = ""
    for line in lines or []:
        text += line
        if part in line:
            return text
    raise AssertionError(text)


@pytest.mark.parametrize("is_log_piped", [False, True])
def test_the_link_reaches_the_terminal_and_signs_in(workspace: Workspace, is_log_piped: bool) -> None:
    screen, terminal = pty.openpty()
    store, log = ("memory", subprocess.PIPE) if is_log_piped else ("sqlite:door.db", terminal)
    with (
        serve(workspace, store, sys.executable, "-c", ATTACH, stdin=terminal, stderr=log) as server,
        open(screen) as lines,
    ):
        try:
            os.close(terminal)
            if is_log_piped:
                assert "code=" not in until(server.stderr, "mcpServers")
            link = until(lines, "code=").split()[-1]
            form = {"credential": urlsplit(link).query.removeprefix("code=")}
            assert httpx2.post(link, data=form, timeout=PATIENCE, trust_env=False).status_code == 303
        finally:
            server.kill()


def test_without_a_terminal_the_log_says_how_to_get_in(workspace: Workspace) -> None:
    with serve(workspace, "memory", stderr=subprocess.PIPE) as server:
        try:
            log = until(server.stderr, "mcpServers")
        finally:
            server.kill()
    assert "needs a terminal" in log and "code=" not in log
