"""Beam's workers, as threads of a process that shares nothing with the launcher."""

import sys

from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

address, server = BeamFnExternalWorkerPoolServicer.start()
print(address, flush=True)
sys.stdin.read()  # It ends with the tests, however those end.
server.stop(0)
