"""A real Dask scheduler and workers, on loopback only, with no dashboard."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster

_WORKER = """
import asyncio, sys
from distributed import Worker

async def serve():
    async with Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, local_directory=sys.argv[2], memory_limit=0,
        dashboard=False, dashboard_address="127.0.0.1:0",
    ) as worker:
        await worker.finished()

asyncio.run(serve())
"""


@contextmanager
def dask_cluster(folder):
    """A client, and a function that starts workers. No nanny brings a killed one back."""
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        cluster = LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options)
        client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        folder.mkdir()
        (folder / "dask_worker.py").write_text(_WORKER)
        command = [sys.executable, "-m", "dask_worker", cluster.scheduler_address, str(folder)]

        def start(count):
            workers = [subprocess.Popen(command, cwd=folder) for _ in range(count)]
            for worker in workers:
                stack.callback(stack.enter_context(worker).kill)
            client.wait_for_workers(count, timeout=120)
            return workers

        yield client, start
