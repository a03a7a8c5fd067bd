import importlib.util

if importlib.util.find_spec("apache_beam"):
    from tests.beam_runners import dask, two_processes, workers  # noqa: F401
else:
    collect_ignore_glob = ["test_*.py"]
