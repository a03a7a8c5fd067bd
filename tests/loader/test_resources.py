"""Threads, memory and errors."""

import gc
import itertools
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, ids, loader, source_with
from tfxio_lite.loader.order import Order
from tfxio_lite.loader.stream import open_stream


def reader_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("tfxio_lite")}


@pytest.mark.parametrize("framework", ["numpy", "arrow"])
def test_leaving_a_loop_early_ends_the_threads(framework):
    before = reader_threads()
    for _ in loader(source_with([2000] * 20), 8, num_epochs=None, framework=framework):
        assert reader_threads() - before
        break
    assert not reader_threads() - before


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_slow_consumer_does_not_make_the_loader_run_ahead(shuffle):
    source = source_with([2000] * 200)
    iterator = iter(loader(source, 100, shuffle=shuffle, num_threads=2))
    next(iterator)
    time.sleep(0.3)
    assert decoded_rows(source) <= 2000 * (40 if shuffle else 3)


@pytest.mark.parametrize("shuffle", [False, True])
def test_decoded_fragments_are_let_go(shuffle, monkeypatch):
    source, decoded = source_with([2000] * 200), []
    read = type(source._source).read

    def watched_read(self, fragment):
        decoded.append(weakref.ref(batch := read(self, fragment)))
        return batch

    monkeypatch.setattr(type(source._source), "read", watched_read)
    gc.disable()
    try:
        held = [
            sum(reference() is not None for reference in decoded)
            for _ in loader(source, 1000, shuffle=shuffle, num_threads=2)
        ]
    finally:
        gc.enable()
    assert len(decoded) >= 200 and max(held) <= (40 if shuffle else 4)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_read_error_reaches_the_caller(shuffle):
    source, before = source_with([2000] * 40), reader_threads()
    source._source.format.failing = "file31"
    with pytest.raises(OSError, match="file31 is damaged"):
        list(loader(source, 100, shuffle=shuffle))
    assert not reader_threads() - before


@pytest.mark.parametrize("reader", ["numpy", "arrow", "RecordBatches"])
def test_no_row_follows_a_read_error(reader):
    source = source_with([2000] * 6)
    source._source.format.failing = "file2"
    if reader == "RecordBatches":
        iterator = source.RecordBatches(tl.RecordBatchesOptions(1000, shuffle=False))
    else:
        iterator = iter(loader(source, 1000, framework=reader))
    assert flat(ids(itertools.islice(iterator, 4))) == list(range(4000))
    with pytest.raises(OSError, match="file2 is damaged"):
        next(iterator)
    source._source.format.failing = None
    assert not list(iterator)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "bucket_by": "x"}])
def test_a_bad_value_is_named_by_its_file_and_its_row_there(options):
    values = [[1]] * 400
    values[253] = [1, None]
    with pytest.raises(ValueError, match="file25, tensor 'x', row 3: a list holds a null"):
        list(loader(source_with([10] * 40, x=values), 8, **options))


def test_threads_share_a_source():
    source = source_with([10] * 50)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: ids(loader(source, 7, shuffle=True)), range(8)))
    assert all(result == results[0] for result in results)


def test_an_endless_loader_has_no_length_and_an_empty_one_ends():
    endless = loader(source_with([3]), 2, num_epochs=None)
    assert ids(itertools.islice(endless, 5)) == [[0, 1], [2], [0, 1], [2], [0, 1]]
    assert endless.batches_per_epoch == 2
    with pytest.raises(TypeError, match="batches_per_epoch"):
        len(endless)
    for shuffle in (False, True):
        assert ids(loader(source_with([0, 0]), 2, num_epochs=None, shuffle=shuffle)) == []


def test_going_back_does_not_decode_a_window_again_for_each_block():
    source = source_with([10] * 8)
    stream = open_stream(source._source, Order(5, shuffle=True))
    for start in [*range(0, 80, 5)] * 2:
        stream.read(range(start, start + 5))
    assert decoded_rows(source) == 2 * 80


def test_a_read_that_failed_is_tried_again():
    source = source_with([10])
    stream = open_stream(source._source, Order(5))
    source._source.format.failing = "file0"
    with pytest.raises(OSError, match="damaged"):
        stream.read(range(5))
    source._source.format.failing = None
    assert ids(stream.read(range(5))) == [[0, 1, 2, 3, 4]]
