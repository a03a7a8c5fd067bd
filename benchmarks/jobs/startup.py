"""`startup`: the wall time of a fresh interpreter."""

import subprocess
import sys

from benchmarks.contest import Contest, Side, seconds_of


def startup() -> Contest:
    return Contest(
        [
            _side("import tfxio_lite", "-c", "import tfxio_lite"),
            _side("tfxio-lite --help", "-m", "tfxio_lite", "--help"),
        ],
        [_side("import pyarrow.parquet", "-c", "import pyarrow.parquet")],
        measures_memory=False,
    )


def _side(name: str, *arguments: str) -> Side:
    def launch() -> None:
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)

    return Side(name, run=lambda: seconds_of(launch), check=launch)
