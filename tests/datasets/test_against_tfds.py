"""The same source, run under TFDS and under us."""

import dataclasses
import inspect
import io
import itertools
import operator
import tarfile
import types

import numpy as np
import pytest

from tests.datasets.download.hosts import tar_of, zip_of
from tests.datasets.samples import plain
from tfxio_lite import datasets as ours
from tfxio_lite.datasets.registry import snake_case
from tfxio_lite.prepared.split_expressions import selected_rows


def script(tfds, folder):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)

    class ComparedScript(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.2.0")
        RELEASE_NOTES = {"1.2.0": "Notes."}
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name="small", description="A few.")]

        def _info(self):
            pair = tfds.features.Tensor(shape=(2,), dtype=np.int32)
            features = {
                "id": np.int64,
                "weight": np.float32,
                "text": tfds.features.Text(),
                "label": tfds.features.ClassLabel(names=["no", "yes"]),
                "image": tfds.features.Image(shape=(2, 4, 3)),
                "tokens": tfds.features.Tensor(shape=(None,), dtype=np.int64),
                "marks": tfds.features.Sequence({"at": np.int32, "word": tfds.features.Text()}),
                "nested": tfds.features.Sequence(tfds.features.Sequence(pair)),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                description="\n    Two\n    lines.\n",
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("tokens", "label"),
                homepage="https://example.test",
                citation="@misc{x}",
                metadata=tfds.core.MetadataDict(source="script"),
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(23), "test": self._generate_examples(4)}

        def _generate_examples(self, count):
            for n in range(count):
                example = {
                    "id": n,
                    "weight": str(n / 10) if n % 2 else n / 10,
                    "text": f"é{n}",
                    "label": ["no", 1][n % 2],
                    "image": pixels + n,
                    "tokens": list(range(n % 4)),
                    "marks": [{"at": i, "word": "w" * i} for i in range(n % 3)],
                    "nested": [[[n, i]] * i for i in range(n % 4)],
                }
                yield [n, f"dir\\{n}", b"%d!" % n][n % 3], example

    splits, info = tfds.load("compared_script/small:1.*.*", data_dir=folder, with_info=True)
    builder = tfds.builder_from_directory(info.data_dir)
    flat = tfds.decode.PartialDecoding({"tokens": True, "label": True, "marks": {"word"}})
    return {
        "rows": {str(name): [plain(e) for e in tfds.as_numpy(d)] for name, d in splits.items()},
        "slice": [plain(e["id"]) for e in builder.as_dataset("test+train[10%:-25%]")],
        "batches": [plain(b) for b in builder.as_dataset("train", batch_size=5, decoders=flat)],
        "pairs": [(plain(x), plain(y)) for x, y in builder.as_dataset("test", as_supervised=True)],
        "specs": splits["train"].element_spec,
        "dtype": info.features.dtype,
        "shape": info.features.shape,
        "features": repr(info.features),
        "counts": (len(splits["train"]), info.splits["train[:33%]"].num_examples),
        "texts": (info.full_name, info.description, info.citation, info.supervised_keys),
        "more": (dict(builder.info.metadata), str(info.version), info.data_dir[len(str(folder)) :]),
    }


def test_one_script_gives_the_same_results(theirs, tmp_path):
    pytest.importorskip("PIL", reason="needs Pillow")
    expected, found = script(theirs, tmp_path / "theirs"), script(ours, tmp_path / "ours")
    for key, value in expected.items():
        assert found[key] == value, key


def test_split_arithmetic(theirs):
    from tensorflow_datasets.core.splits import AbstractSplit

    bounds = {
        "%": ["", "0", "1", "12.5", "50", "99", "100", "101", "-1", "-37.5", "-100"],
        "": ["", "0", "3", "10", "11", "-3", "-10", "-11"],
    }
    texts = ["all", "train+train[:1]", "train[1shard]", "train[1shard:]", "train[:-1shard]"]
    for unit, values in bounds.items():
        pairs = itertools.product([value and value + unit for value in values], repeat=2)
        texts += [f"train[{start}:{stop}]" for start, stop in pairs]
    for shards, text in itertools.product([[4, 6], [1, 1], [50, 51], [999, 351]], texts):
        total, lengths = sum(shards), {"train": shards}
        infos = {"train": types.SimpleNamespace(num_examples=total, shard_lengths=shards)}
        try:
            absolute = AbstractSplit.from_spec(text).to_absolute(infos)
        except ValueError:
            with pytest.raises(ValueError):
                selected_rows(text, lengths)
            continue
        expected = [range(total)[each.from_ : each.to] for each in absolute]
        assert [range(*r[1:]) for r in selected_rows(text, lengths)] == expected, text
        if all(expected):
            found = [selected_rows(part, lengths)[0][1:] for part in ours.even_splits(text, 3)]
            parts = [part.to_absolute(infos)[0] for part in theirs.even_splits(text, 3)]
            assert [range(*f) for f in found] == [range(total)[p.from_ : p.to] for p in parts]


def test_class_names(theirs):
    from tensorflow_datasets.core.naming import camelcase_to_snakecase

    for name in ("MNIST", "Cifar10", "Cifar10_1", "MyHTTPLogs2", "A1B2c", "X_Y", "Foo_Bar", "T5"):
        assert snake_case(name) == camelcase_to_snakecase(name)


# What TFDS takes and we do not. docs/reference/tfds-differences.md lists the same.
ABSENT = {
    "core.DatasetInfo": {"split_dict", "alternative_file_formats", "is_blocked"},
    "core.DatasetBuilder.download_and_prepare": {"permissions"},
    "features.Tensor": {"serialized_dtype", "serialized_shape", "minimum", "maximum"},
    "data_source": {"deserialize_method"},
    "core.DatasetBuilder.as_data_source": {"deserialize_method"},
    "features.Text": {"encoder", "encoder_config"},
    "testing.mock_data": {"as_data_source_fn", "mock_array_record_data_source"},
}
SHARED = [
    "load",
    "builder",
    "as_numpy",
    "even_splits",
    "ReadConfig",
    "core.BuilderConfig",
    "core.Version",
    "core.ReadInstruction",
    "core.DatasetBuilder",
    "core.DatasetBuilder.as_dataset",
    "download.DownloadConfig",
    "download.DownloadManager",
    "as_dataframe",
    "benchmark",
    "split_for_jax_process",
    "ImageFolder",
    "features.Dataset",
    "features.TranslationVariableLanguages",
    "features.ClassLabel",
    "features.Image",
    "features.Sequence",
    "features.Scalar",
    "features.FeaturesDict",
]
OTHER_DEFAULTS = {
    "compute_stats",
    "interleave_cycle_length",
    "num_parallel_calls_for_interleave_files",
}


@pytest.mark.parametrize("name", [*SHARED, *ABSENT])
def test_signatures(theirs, name):
    def parameters(library):
        found = operator.attrgetter(name)(library)
        is_plain_class = inspect.isclass(found) and not dataclasses.is_dataclass(found)
        return inspect.signature(found.__init__ if is_plain_class else found).parameters

    expected, found = parameters(theirs), parameters(ours)
    assert expected.keys() - found.keys() - {"self"} == ABSENT.get(name, set())
    for key in (expected.keys() & found.keys()) - OTHER_DEFAULTS:
        defaults = [
            getattr(each[key].default, "name", each[key].default) for each in (expected, found)
        ]
        assert repr(defaults[0]) == repr(defaults[1]), key


@pytest.mark.parametrize("method", ["ZIP", "TAR_GZ"])
def test_archives_give_the_same_members_in_the_same_order(theirs, method):
    names = ["./b", ".top/a", "in/.a", "in/.folder/a", "in/a~", "__MACOSX/._b", "in//c", "a"]
    files = {name: name.encode() for name in names}
    links = {"in/first": (tarfile.SYMTYPE, "../a")}
    data = zip_of(files) if method == "ZIP" else tar_of(links | files)

    def members(tfds):
        found = list(
            tfds.download.iter_archive(io.BytesIO(data), tfds.download.ExtractMethod[method])
        )
        return [(name, file.read()) for name, file in found]

    assert members(ours) == members(theirs) != []
