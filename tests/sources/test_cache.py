import pytest

from tfxio_lite.sources.cache import Cache


def test_ctrl_c_while_decoding_ahead_is_not_held_back():
    def interrupted(key):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Cache().start({0: 1}, interrupted)


@pytest.mark.parametrize(("room", "left"), [(40, "abcd"), (30, "acd"), (0, "ad")])
def test_shrinking_drops_the_lowest_positions_first(room, left):
    cache = Cache()
    for position, key in enumerate("abcda"):
        assert cache.get({key: position}, str.upper) == [key.upper()]
    cache.shrink_to(room, lambda key: 10, keep=2)
    assert "".join(key for key in "abcd" if key in cache) == left
