"""The limit of any reader of our shards: reading their bytes on all cores, and checking CRCs."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from zlib_ng import zlib_ng

from benchmarks.contest import Side, seconds_of
from benchmarks.values import WrongValuesError

_CHUNK_BYTES = 1 << 20


def limit(folder: Path) -> Side:
    cores = os.cpu_count() or 1
    chunks = [
        (path, start)
        for path in sorted(folder.glob("*.parquet"))
        for start in range(0, path.stat().st_size, _CHUNK_BYTES)
    ]
    expected = {(path, start): zlib.crc32(_plain_read(path, start)) for path, start in chunks}

    def read_share(core: int) -> None:
        buffer = memoryview(bytearray(_CHUNK_BYTES))
        for path, start in chunks[core::cores]:
            with path.open("rb", buffering=0) as file:
                size = os.preadv(file.fileno(), [buffer], start)
            if zlib_ng.crc32(buffer[:size]) != expected[path, start]:
                raise WrongValuesError(f"a CRC of {path.name} differs")

    def read_all() -> None:
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(read_share, range(cores)))

    return Side("the limit", run=lambda: seconds_of(read_all), check=read_all)


def _plain_read(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(_CHUNK_BYTES)
