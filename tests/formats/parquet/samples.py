"""Seeded columns of every shape that the page kernels read, and single chunks of them."""

import io
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.formats.parquet.chunks import chunk_range
from tfxio_lite.formats.parquet.pages import PageDecoder
from tfxio_lite.formats.parquet.shapes import shape_of
from tfxio_lite.kernels.parquet.tables import PADDING, Stretch
from tfxio_lite.writing import encoders

TYPES = [
    *(pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.int32(), pa.uint32()),
    *(pa.int64(), pa.uint64(), pa.float16(), pa.float32(), pa.float64(), pa.bool_()),
    *(pa.binary(), pa.large_binary(), pa.string(), pa.large_string(), pa.binary(3)),
    *(pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.date32(), pa.time32("ms")),
    pa.duration("s"),
]
# Runs of up to 63 and 8,191 levels have varints of one and two bytes.
LENGTHS = [[1], [3], [0], [0, 1], [0, 1, 2, 3], [1] * 30 + [0, 9], [0, 1, 7, 8, 9, 63, 64, 65, 73]]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_values(rng, data_type, count, mask):
    distinct = pick(rng, [1, 2, 5, 300, 70_000 if count > 5000 else 1000])
    chosen = rng.integers(0, distinct, count)
    if rng.random() < 0.3:
        chosen.sort()  # Makes runs, and work for Snappy.
    if data_type == pa.bool_():
        return pa.array(chosen % 2 == 0, mask=mask)
    if data_type in (pa.binary(), pa.large_binary(), pa.string(), pa.large_string()):
        words = [f"{i:x}é" * (i * 7 % 13) for i in chosen.tolist()]
        return pa.array(words, pa.string(), mask=mask).cast(data_type)
    raw = rng.integers(0, 256, (distinct, data_type.byte_width), np.uint8)
    if pa.types.is_floating(data_type):
        raw[:, -1] &= 0xBF  # No NaN, which does not equal itself.
    if pa.types.is_time(data_type):
        raw[:, -1] = 0
    validity = None if mask is None else pa.py_buffer(np.packbits(~mask, bitorder="little"))
    return pa.Array.from_buffers(data_type, count, [validity, pa.py_buffer(raw[chosen].ravel())])


def random_column(rng, rows, data_type=None, depth=None):
    """Return a field and an array of it."""
    data_type = pick(rng, TYPES) if data_type is None else data_type
    depth = pick(rng, [0, 1, 1, 1, 2, 3]) if depth is None else depth
    nullable = bool(rng.random() < 0.6)
    mask = rng.random(rows) < pick(rng, [0, 0.02, 0.5, 0.5, 1]) if nullable else None
    if not depth:
        return pa.field("x", data_type, nullable), random_values(rng, data_type, rows, mask)
    lengths = rng.choice(pick(rng, LENGTHS if rows < 3000 else LENGTHS[:5]), rows)
    if mask is not None:
        lengths[mask] = 0
    field, items = random_column(rng, int(lengths.sum()), data_type, depth - 1)
    make, kind = pick(rng, [(pa.large_list, pa.LargeListArray)] * 3 + [(pa.list_, pa.ListArray)])
    list_type = make(field.with_name("item"))
    nulls = None if mask is None else pa.array(mask)
    array = kind.from_arrays(np.append(0, lengths.cumsum()), items, list_type, mask=nulls)
    return pa.field("x", list_type, nullable), array


def random_options(rng):
    options = {
        "use_dictionary": bool(rng.random() < 0.5),
        "compression": pick(rng, ["none", "snappy"]),
    }
    if rng.random() < 0.5:  # Many pages, and a dictionary that is given up after some of them.
        options |= {"data_page_size": 64, "write_batch_size": 50, "dictionary_pagesize_limit": 200}
    return options


class Chunk(NamedTuple):
    """A file of one column and one row group, as our writer's options make it."""

    file: bytes
    start: int
    end: int
    rows: int
    num_bytes: int
    decoder: PageDecoder | None

    @classmethod
    def of(cls, field, array, **options):
        plain = {"use_dictionary": False, "compression": "none"}
        options = encoders._PARQUET_OPTIONS | plain | options
        pq.write_table(pa.table([array], pa.schema([field])), file := io.BytesIO(), **options)
        reader = pq.ParquetFile(file)
        chunk = reader.metadata.row_group(0).column(0)
        leaf = reader.schema.column(0)
        shape = shape_of(field.type, reader.schema_arrow[0], leaf, chunk.compression)
        decoder = shape and PageDecoder([shape])
        return cls(file.getvalue(), *chunk_range(chunk), len(array), 8 * array.nbytes, decoder)

    def decode(self, **options):
        data = pa.py_buffer(self.file[self.start : self.end] + b"\xff" * PADDING)
        stretches = np.array([(0, 0, self.end - self.start, 0, self.rows, 0, 0)], Stretch.dtype)
        rows = len(options["wanted"]) if "wanted" in options else self.rows
        return self.decoder.decode(data, stretches, rows, self.num_bytes, **options)[0]

    def by_pyarrow(self):
        try:
            table = pq.ParquetFile(pa.BufferReader(self.file)).read(use_threads=False)
        except (pa.ArrowException, OSError):
            return None
        return table[0].combine_chunks() if len(table) == self.rows else None

    def damaged(self, rng):
        """Headers and levels come first, and are most of what can be wrong."""
        file = bytearray(self.file)
        for _ in range(pick(rng, [1, 1, 1, 2, 6])):
            reach = min(self.end - self.start, pick(rng, [40, 120, 1 << 30]))
            place = self.start + rng.integers(reach)
            flipped = file[place] ^ 1 << rng.integers(8)
            file[place] = pick(rng, [flipped, flipped, 0, 0xFF, 0x7F, rng.integers(256)])
        return self._replace(file=bytes(file))


def some_rows(rng, rows):
    return np.unique(rng.integers(0, rows, pick(rng, [1, 3, rows])))


def bits_of(array):
    """Return the values in a form in which NaN equals itself, and text need not be valid."""
    if array.type.num_fields:
        return array.is_null(), array.value_lengths().cast(pa.int64()), bits_of(array.flatten())
    if pa.types.is_floating(array.type):
        return array.view(pa.binary(array.type.byte_width))
    return array


def check_valid(seed):
    rng = np.random.default_rng(seed)
    field, array = random_column(rng, pick(rng, [1, 7, 8, 9, 65, 700]))
    chunk = Chunk.of(field, array, **random_options(rng))
    decoded = chunk.decode()
    decoded.validate(full=True)
    assert decoded.type == array.type and decoded.equals(array), seed
    wanted = some_rows(rng, len(array))
    taken = chunk.decode(wanted=wanted)
    taken.validate(full=True)
    assert taken.equals(array.take(wanted)), seed


def check_damaged(seed, attempts=20):
    """Return how many damaged copies of one chunk were declined."""
    rng = np.random.default_rng(seed)
    # Random bytes are not always text or a time of day, and neither reader checks that.
    types = [t for t in TYPES if t not in (pa.string(), pa.large_string(), pa.time32("ms"))]
    field, array = random_column(rng, pick(rng, [1, 9, 40]), pick(rng, types))
    sound, declined = Chunk.of(field, array, **random_options(rng)), 0
    for _ in range(attempts):
        chunk, wanted = sound.damaged(rng), some_rows(rng, sound.rows)
        decoded, taken = chunk.decode(), chunk.decode(wanted=wanted)
        if taken is not None:
            taken.validate(full=True)
        if decoded is None:
            declined += 1
            continue
        decoded.validate(full=True)
        assert bits_of(taken) == bits_of(decoded.take(wanted)), seed
        # Where each row has one level the kernels need no repetitions, and give what was written.
        if (expected := chunk.by_pyarrow()) is not None:
            assert bits_of(decoded) == bits_of(expected), seed
    return declined
