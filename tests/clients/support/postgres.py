"""A PostgreSQL server of the tests' own, on a free loopback port."""

import itertools
import os
import socket
import subprocess
from pathlib import Path

# PostgreSQL refuses to run as root.
NOBODY = 65534


class Postgres:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_port()
        self._names = (f"test_{number}" for number in itertools.count())
        folder.chmod(0o777)
        self._run(
            "initdb", "-D", "data", "-U", "vsm", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        self.start()

    def new_database(self) -> str:
        name = next(self._names)
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "vsm", name)
        return f"postgres://vsm@127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''", "start")

    def crash(self) -> None:
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def is_running(self) -> bool:
        return (self.folder / "data" / "postmaster.pid").exists()

    def _run(self, program: str, *arguments: str) -> None:
        path = find_program(program)
        user = NOBODY if os.geteuid() == 0 else None
        subprocess.run([path, *arguments], cwd=self.folder, user=user, stdout=subprocess.DEVNULL, check=True)


def find_program(name: str) -> Path:
    """Debian keeps PostgreSQL's programs off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=Path(name))


def psql(url: str, statements: str) -> str:
    command = [str(find_program("psql")), "--no-psqlrc", "-qAt", "-v", "ON_ERROR_STOP=1", url]
    return subprocess.run(command, input=statements, stdout=subprocess.PIPE, text=True, check=True).stdout


def pg_dump(url: str) -> str:
    command = [str(find_program("pg_dump")), "--inserts", "--no-owner", "--no-privileges", url]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
