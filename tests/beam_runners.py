"""Real Beam runners on loopback, as fixtures. Import the ones that a test module needs.

A `Runner` has `flags`, for code that makes its own pipeline, and `run` and `collect`.
"""

import contextlib
import os
import pickle
import tempfile
import uuid
from pathlib import Path

import pytest

beam = pytest.importorskip("apache_beam", reason="Beam is not installed")

from tfxio_lite.beam.running import make_pipeline  # noqa: E402

# FnApiRunner waits for ever for a dead worker, so tests on real runners carry this mark.
runner_timeout = pytest.mark.timeout(180)
_ROOT = str(Path(__file__).resolve().parents[1])


class Runner:
    def __init__(self, *flags):
        self.flags = list(flags)

    def run(self, build):
        """Run the pipeline that `build(pipeline)` makes, and return its result."""
        pipeline = make_pipeline(options=self.flags)
        build(pipeline)
        result = pipeline.run()
        try:
            result.wait_until_finish()
        finally:
            if hasattr(result, "client"):  # DaskRunner never closes it.
                result.client.close()
        return result

    def collect(self, build):
        """Return the elements of the PCollection that `build(pipeline)` returns, in no order."""
        with tempfile.TemporaryDirectory() as folder:
            self.run(lambda pipeline: build(pipeline) | "Keep" >> beam.Map(_keep, folder))
            return [pickle.loads(path.read_bytes()) for path in Path(folder).iterdir()]


class _OnDask(Runner):
    def __init__(self, cluster):
        super().__init__(
            "--runner=DaskRunner", f"--dask_client_address={cluster.scheduler_address}"
        )
        self.cluster = cluster

    def run(self, build):
        self.cluster.wait_for_workers(2, timeout=120)  # An earlier test may have killed one.
        return super().run(build)


def _keep(element, folder):
    Path(folder, uuid.uuid4().hex).write_bytes(pickle.dumps(element))


IN_PROCESS = Runner("--runner=FnApiRunner")


@pytest.fixture
def two_processes(monkeypatch):
    """FnApiRunner, which starts and stops two worker processes for each pipeline."""
    from grpc._server import _Server

    add_port = _Server.add_insecure_port

    def add_loopback_port(server, address):
        return add_port(server, "127.0.0.1:" + address.rpartition(":")[2])

    monkeypatch.setattr(_Server, "add_insecure_port", add_loopback_port)
    monkeypatch.setenv("PYTHONPATH", _ROOT, prepend=os.pathsep)  # Workers import test modules.
    return Runner(
        "--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"
    )


@contextlib.contextmanager
def dask_cluster():
    """Yield a `dask.distributed` cluster of two worker processes, which restart if they die."""
    distributed = pytest.importorskip("distributed", reason="dask.distributed is not installed")
    from dask import config

    # By default, a worker that takes 15 seconds to restart is given up.
    with (
        config.set({"distributed.deploy.lost-worker-timeout": "120s"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            # Dask serves health checks even with no dashboard.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            death_timeout=60,
            preload=["tfxio_lite.beam"],
        ) as cluster,
    ):
        cluster.wait_for_workers(2, timeout=120)
        yield cluster


@pytest.fixture(scope="module")
def dask():
    """DaskRunner, on a cluster that the tests of one module share."""
    with dask_cluster() as cluster:
        yield _OnDask(cluster)
        # Code under test may have made pipelines of its own, each of which left a client open.
        from distributed.client import _global_clients

        for client in list(_global_clients.values()):
            client.close()


@pytest.fixture(params=["two_processes", "dask"])
def workers(request):
    """Each runner that has two worker processes. Import `two_processes` and `dask` with it."""
    return request.getfixturevalue(request.param)
