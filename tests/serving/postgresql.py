"""A real PostgreSQL server, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@contextmanager
def running_postgresql():
    """Its URL, and a way to restart it."""
    owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(tool, *arguments):
            command = [Path(INITDB).resolve().with_name(tool), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        if owner:
            shutil.chown(folder, owner)
        run("initdb", "--username=ise", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        try:
            yield f"postgresql://ise:hunter2@127.0.0.1:{port}/postgres", lambda: run("pg_ctl", "-l", "log", "restart")
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
