"""A saved state tells functions apart, and knows the same function again in another process."""

import collections
import dataclasses
import functools
import logging
import os
import re
import subprocess
import sys
import threading
import types

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.loader.sources import source_with
from tfxio_lite.errors import ArgumentError
from tfxio_lite.views.mapping.identity import digest_of


def times(batch, factor=1):
    return {"y": batch["id"] * factor}


def closure_over(value):
    return lambda batch: {"y": value}


def compiled(text, **scope):
    scope["__name__"] = "__main__"
    exec(text, scope)
    return scope["f"]


def module_with(**members):
    module = types.ModuleType("settings")
    vars(module).update(members)
    return module


@dataclasses.dataclass
class Scaler:
    factor: int

    def __call__(self, batch):
        return times(batch, self.factor)

    @functools.cached_property
    def table(self):
        return [self.factor]


MAKERS = {
    "constant": lambda n: compiled(f"f = lambda b: b + {n}"),
    "operator": lambda n: compiled(f"f = lambda b: b {'+-'[n % 2]} 1"),
    "attribute": lambda n: compiled(f"f = lambda b: b.x{n}"),
    "inner code": lambda n: compiled(f"f = lambda b: [x + {n} for x in b]"),
    "default": lambda n: compiled(f"def f(b, *, k={n}): return k"),
    "global": lambda n: compiled("f = lambda b: [K for _ in b]", K=n),
    "helper": lambda n: compiled(f"def g(): return f() + {n}\ndef f(b): return g()"),
    "cached helper": lambda n: closure_over(functools.cache(closure_over(n))),
    "module": lambda n: compiled("f = lambda b: settings.K", settings=module_with(K=n)),
    "class": lambda n: compiled(f"class C:\n def __call__(self, b): return {n}\nf = C()"),
    "partial": lambda n: functools.partial(times, factor=n),
    "object": Scaler,
    "method": lambda n: Scaler(n).__call__,
    "closure": closure_over,
    "type": lambda n: closure_over([1, 1.0][n % 2]),
    "array": lambda n: closure_over(np.arange(5000) == 2000 + n),
    "arrow": lambda n: closure_over(pa.array(np.arange(5000) == 2000 + n)),
    "vocabulary": lambda n: closure_over({"a": 0, "b": n}.get),
    "dict's order": lambda n: closure_over(dict.fromkeys(["ab", "ba"][n % 2])),
    "attribute's order": lambda n: Scaler(collections.Counter(["ab", "ba"][n % 2])),
    "pattern": lambda n: closure_over(re.compile("a" * n)),
    "generator": lambda n: closure_over(np.random.default_rng(n)),
    "ufunc": lambda n: closure_over([np.sin, np.cos][n % 2]),
    "library function": lambda n: closure_over([np.sum, np.mean][n % 2]),
    "source": lambda n: closure_over(source_with([n])),
    "beside a lock": lambda n: closure_over((threading.Lock(), logging.getLogger("x"), n)),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_equal_functions_agree_and_others_differ(make):
    assert digest_of(make(1)) == digest_of(make(1)) != digest_of(make(2))


def test_a_model_counts_by_its_weights():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    def model(seed):
        torch.manual_seed(seed)
        return closure_over(torch.nn.Linear(2, 2))

    first, second = model(1), model(1)
    assert digest_of(first) == digest_of(second) != digest_of(model(2))


def test_comments_and_filled_caches_make_no_difference():
    assert digest_of(compiled("f = lambda b: b")) == digest_of(compiled("#\n\nf = lambda b: b"))
    scaler = Scaler(2)
    assert scaler.table and digest_of(scaler) == digest_of(Scaler(2))


def test_a_state_is_refused_for_another_function_unless_both_are_named_alike():
    def loader(factor, **settings):
        return tl.Loader(source_with([4]).map(Scaler(factor), **settings), 2)

    loader(2).load_state_dict(loader(2).state_dict())
    loader(3, fingerprint="a").load_state_dict(loader(2, fingerprint="a").state_dict())
    for other in (loader(3), loader(2, per_example=True), loader(2, fingerprint="a")):
        with pytest.raises(ArgumentError, match="other data"):
            other.load_state_dict(loader(2).state_dict())


def test_objects_that_are_too_deep_name_the_remedy():
    deep = functools.reduce(lambda inner, _: [inner], range(5000), [])
    with pytest.raises(ArgumentError, match="fingerprint="):
        digest_of(closure_over(deep))


PROGRAM = """
import collections, dataclasses, enum, functools, re, numpy as np
from tfxio_lite.views.mapping.identity import digest_of
class Mode(enum.Enum):
    A = "a"
@dataclasses.dataclass
class Cleaner:
    stop: set
    mode: Mode = Mode.A
    def __call__(self, row, extra):
        return row in {"x", "y", "z"}, self.stop, SIZES, COUNTS, PATTERN, np.sum
WORDS = set("a few words of several sizes".split())
SIZES, COUNTS = {w: len(w) for w in sorted(WORDS)}, collections.Counter(sorted(WORDS))
PATTERN = re.compile("a+")
print(digest_of(functools.partial(Cleaner(WORDS), extra=lambda: object)))
"""


def test_the_digest_is_the_same_in_a_new_process():
    def run(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)

    assert run("1") == run("2") != b""
