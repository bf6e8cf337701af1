"""A validation on a loopback Dask cluster, with one run worker and with four."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

import bisector
from bisector.model.files import PLAIN_MODE
from bisector.source import git


@contextmanager
def loopback_cluster(folder, runners):
    """Yields the address, and the processes by name: `scheduler`, `build`, `run0`, ..."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    with ExitStack() as stack:

        def start(name, *arguments):
            (home := Path(folder, name)).mkdir()
            env = os.environ | {"BISECT_KERNEL_HOME": str(home), "BISECT_KERNEL_WORKER": name}
            log = stack.enter_context((home / "log").open("wb"))
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, env=env, cwd=home, stderr=log))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "scheduler", "--port", str(port))
        worker = ["worker", address, "--no-nanny", "--local-directory", "."]
        workers = {"build": start("build", *worker, "--nthreads", "2")}
        for name in (f"run{n}" for n in range(runners)):
            workers[name] = start(name, *worker, "--nthreads", "1", "--resources", "GPU=1")
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=60)
        yield address, workers | {"scheduler": scheduler}


def seconds_with(runners):
    with tempfile.TemporaryDirectory() as folder, loopback_cluster(folder, runners) as (address, _):
        os.environ["BISECT_KERNEL_HOME"] = folder
        states = [(code, {"code": (PLAIN_MODE, code.encode())}) for code in "10"]
        git.create_repository(Path(folder, "repo"), states)
        started = time.monotonic()
        result = bisector.validate(
            repo=Path(folder, "repo"), rev="HEAD^", fix="HEAD", scheduler=address,
            build="cp code built", run="sleep 1; exit $(cat built)",
        )  # fmt: skip
        assert result.verdict == "fixed"
        return time.monotonic() - started


if __name__ == "__main__":
    one, four = seconds_with(1), seconds_with(4)
    print(f"One run worker: {one:.1f} s. Four: {four:.1f} s. {one / four:.2f} times as fast.")
