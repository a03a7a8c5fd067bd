import threading

import pytest

from tests.loader.sources import decoded_rows, ids, source_with
from tfxio_lite.errors import DataError
from tfxio_lite.sources.source import source_of


@pytest.mark.parametrize("progress", [False, True])
def test_a_scan_is_in_order_and_shows_progress_if_asked(progress, capsys):
    batches = source_of(source_with([2, 0, 1, 2])).scan(progress, "Looking")
    assert ids(batches) == [[0, 1], [2], [3, 4]]
    assert ("Looking: 100%" in capsys.readouterr().err) == progress


def test_a_scan_works_on_threads_and_not_far_ahead():
    source = source_with([1] * 100)
    threads = source_of(source).map_batches(lambda batch: threading.current_thread())
    thread = next(threads)
    threads.close()
    assert thread is not threading.current_thread() and not thread.is_alive()
    assert decoded_rows(source) < 20


@pytest.mark.parametrize(("row", "place"), [(1, "file1, row 1"), (None, "file1")])
def test_an_error_in_the_work_of_a_scan_names_its_place(row, place):
    def work(batch):
        if len(batch) == 3:
            raise DataError("refused.", row=row)

    with pytest.raises(DataError, match=f"^{place}: refused"):
        list(source_of(source_with([2, 3])).map_batches(work))
