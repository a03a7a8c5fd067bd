"""A config whose settings differ from those that its data was prepared with."""

import argparse
import dataclasses
import json
import logging
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.datasets.samples import REBUILD, StepConfig, SteppedNumbers, prepared, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets.build.settings import settings_of
from tfxio_lite.storage.documents.parsing import checksum_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def custom(step, kind=SteppedNumbers, **options):
    return kind(config=StepConfig(name="mine", step=step), **options)


def test_a_custom_config_is_never_served_other_rows():
    assert stored(prepared(custom(1)))[0] == stored(prepared(custom(1)))[0] == 7
    assert not custom(2).info.splits
    for use in (prepared, stored):
        with pytest.raises(tl.Error, match="other settings than the config 'mine' now has: step"):
            use(custom(2))
    assert stored(tfds.builder("stepped_numbers/mine"))[0] == 7
    prepared(builder := custom(2), **REBUILD)
    assert stored(prepared(builder, download_mode="update_dataset_info"))[0] == 8
    builder.builder_config.step = 3
    with pytest.raises(tl.Error, match="step"):
        stored(builder)


def test_a_mirror_of_other_settings_is_not_copied(tmp_path):
    prepared(custom(1, data_dir=tmp_path / "mirror"))
    assert custom(1, mirror=tmp_path / "mirror").info.splits
    assert stored(prepared(custom(2, mirror=tmp_path / "mirror")))[0] == 8


def test_an_edited_config_of_the_builder_warns(monkeypatch):
    prepared(SteppedNumbers())
    monkeypatch.setattr(SteppedNumbers.BUILDER_CONFIGS[0], "description", "Other words.")
    stored(SteppedNumbers())
    monkeypatch.setattr(SteppedNumbers.BUILDER_CONFIGS[0], "step", 5)
    with pytest.warns(UserWarning, match="now has: step.*read as it was prepared"):
        assert stored(SteppedNumbers())[0] == 7


def test_a_build_may_note_things_on_its_config():
    class Noting(SteppedNumbers):
        def _split_generators(self, dl_manager):
            self.builder_config.found = 20
            return super()._split_generators(dl_manager)

    assert stored(prepared(custom(1, Noting))) == stored(custom(1, Noting))


def test_the_record_follows_the_schema_and_may_be_absent():
    jsonschema = pytest.importorskip("jsonschema", reason="needs jsonschema")
    path = prepared(custom(1)).data_path / "dataset_info.json"
    schema = Path(__file__).parents[3] / "schemas/dataset_info.schema.json"
    jsonschema.validate(document := json.loads(path.read_text()), json.loads(schema.read_text()))
    del document["config_settings"], document["checksum"]
    path.write_text(json.dumps(document | {"checksum": checksum_of(document)}))
    assert stored(prepared(custom(1)))[0] == 7


@dataclasses.dataclass(slots=True)
class Nested:
    value: object


class Tokenizer:
    def __init__(self, size):
        self.size, self._cache, self.log = size, object(), logging.getLogger(f"n{id(self)}")

    def split(self):
        return self.size


class Private:
    def __init__(self, size):
        self._size = size


def long_frame(n):
    pandas = pytest.importorskip("pandas", reason="needs pandas")
    return pandas.DataFrame({"a": [0] * 50 + [n] + [0] * 50})


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"a": [n, {str(n), "b"}]},
        lambda n: np.r_[np.zeros(2000), n, np.zeros(2000)],
        lambda n: np.float32(n),
        lambda n: Path(str(n)),
        lambda n: re.compile(str(n)),
        lambda n: Nested(Nested(n)),
        lambda n: lambda x: x + n,
        lambda n: tfds.core.Version(f"{n}.0.0"),
        lambda n: [object(), (int, float)[n - 1]],
        Tokenizer,
        Private,
        long_frame,
        lambda n: Tokenizer(n).split,
        lambda n: argparse.Namespace(a=argparse.Namespace(n=n)),
        lambda n: pa.array([0] * 50 + [n] + [0] * 50),
        lambda n: dict.fromkeys(["ab", "ba"][n - 1]),
    ],
)
def test_equal_values_have_one_digest_and_others_another(make):
    configs = [StepConfig(name="mine", step=make(n)) for n in (1, 1, 2)]
    first, same, other = map(settings_of, configs)
    assert first == same != other


def test_what_does_not_change_the_rows_is_not_compared():
    @dataclasses.dataclass
    class Config(tfds.core.BuilderConfig):
        rate: float = 1
        scratch: str = dataclasses.field(default="a", compare=False)

    assert settings_of(Config(name="c")) == settings_of(Config(name="c", rate=1.0, scratch="b"))
    assert settings_of(Config(name="c")) != settings_of(Config(name="c", rate=1.5))
