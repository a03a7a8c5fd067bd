from tfxio_lite.loader.frontier import Frontier


def read(frontier, start, stop):
    frontier.begin(range(start, stop))
    return frontier.finish(range(start, stop))


def test_a_block_that_begins_late_keeps_its_rows():
    frontier = Frontier(100)
    assert [read(frontier, start, start + 10) for start in (110, 120, 100)] == [100, 100, 130]


def test_gaps_that_are_never_filled_are_given_up():
    frontier = Frontier()
    reached = [read(frontier, start, start + 10) for start in range(10, 400, 20)]
    assert reached == [0] * 8 + list(range(20, 260, 20))


def test_a_reader_may_go_back():
    frontier = Frontier()
    assert [read(frontier, start, start + 10) for start in (0, 10, 20, 10)] == [10, 20, 30, 20]
