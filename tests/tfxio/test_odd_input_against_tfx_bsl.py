"""A caller of tfx-bsl gets the results that it knows, and catches the errors that it knows."""

import pickle

import pytest

import tfxio_lite as tl

pytest.importorskip("tfx_bsl", reason="needs tfx-bsl")

import tensorflow as tf

from tests.tfxio import odd_input


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("odd")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        odd_input.write_files()
    return path


@pytest.fixture
def libraries(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return odd_input.Library(odd_input.OUR_MODULES), odd_input.Library(odd_input.PEER_MODULES)


def cases(table):
    """Pipelines and saved graphs take a while. One of each stays in the quick suite."""

    def is_slow(name):
        calls = getattr(table[name], "__code__", None)
        is_costly = calls is not None and {"run", "saved"} & set(calls.co_names)
        return bool(is_costly) and name not in ("pipeline: garbage", "graph: no such index")

    return [pytest.param(name, marks=[pytest.mark.slow] * is_slow(name)) for name in table]


def outcome(call, library):
    try:
        return call(library)
    except Exception as error:
        return error


@pytest.mark.parametrize("name", cases(odd_input.FAILURES))
def test_our_error_is_also_of_the_class_that_tfx_bsl_raises(name, libraries):
    ours, theirs = (outcome(odd_input.FAILURES[name], library) for library in libraries)
    assert isinstance(theirs, Exception)
    assert isinstance(ours, type(theirs))
    if type(ours) is not tf.errors.InvalidArgumentError:  # A tf.data iterator makes its own.
        assert isinstance(ours, tl.Error)
        restored = pickle.loads(pickle.dumps(ours))
        assert (type(restored), str(restored)) == (type(ours), str(ours))


@pytest.mark.parametrize("name", cases(odd_input.RESULTS))
def test_the_results_agree(name, libraries):
    ours, theirs = map(odd_input.RESULTS[name], libraries)
    assert ours == theirs


@pytest.mark.parametrize("name", odd_input.DIFFERENCES)
def test_the_listed_differences_hold(name, libraries):
    call, *expectations = odd_input.DIFFERENCES[name]
    for library, expected in zip(libraries, expectations, strict=True):
        found = outcome(call, library)
        assert isinstance(found, expected) if isinstance(expected, type) else found == expected
