"""The ways from a generator of examples to shards on disk, and back again for the check."""

import contextlib
import io
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import tfxio_lite as tl
from benchmarks import values, workloads
from benchmarks.workloads import Ragged, Sparse

Examples = Callable[[], Iterator[dict[str, Any]]]

_builder_numbers = itertools.count()  # A name can be registered only once.


class WriteExamples:
    name = "write_examples"
    order = "same"

    def __init__(self, workload: str) -> None:
        self._specs = workloads.type_specs(workload)

    def write(self, examples: Examples, folder: Path) -> Path:
        """Build in the empty `folder`, and return what a user would keep."""
        tl.write_examples(str(folder / "rows"), examples(), self._specs)
        return folder / "rows"

    def read(self, folder: Path) -> Iterable[Any]:
        return map(pq.read_table, sorted((folder / "rows").glob("*.parquet")))


class _FlatFeatures:
    """For interfaces with no sparse feature, which take its indices and values as three lists."""

    def __init__(self, workload: str) -> None:
        sample = workloads.make(workload, 1)
        self._sparse = [name for name, column in sample.items() if isinstance(column, Sparse)]
        self.features: dict[str, tuple[tuple[int | None, ...], np.dtype]] = {}
        for name, column in values.columns_of(sample).items():
            is_dense = not isinstance(sample.get(name), Ragged | None)
            shape = np.shape(sample[name])[1:] if is_dense else (None,)
            self.features[name] = (shape, column.values.dtype)

    def flattened(self, examples: Examples) -> Iterator[dict[str, Any]]:
        for example in examples():
            for name in self._sparse:
                indices, example[f"{name}$values"], _ = example.pop(name)
                for axis in range(indices.shape[1]):
                    example[f"{name}$index{axis}"] = indices[:, axis]
            yield example


class Builder(_FlatFeatures):
    """A GeneratorBasedBuilder, which also sorts the examples by the hash of their keys."""

    name = "builder"
    order = "any"

    def __init__(self, workload: str) -> None:
        super().__init__(workload)
        self._tfds = tfds = self._library()
        features = {name: self._feature(*feature) for name, feature in self.features.items()}

        class Benchmark(tfds.core.GeneratorBasedBuilder):
            name = f"benchmark{next(_builder_numbers)}"
            VERSION = tfds.core.Version("1.0.0")
            examples: Iterable[dict[str, Any]]

            def _info(self) -> Any:
                described = tfds.features.FeaturesDict(features)
                return tfds.core.DatasetInfo(builder=self, features=described)

            def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
                return {"train": self._generate_examples()}

            def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
                yield from enumerate(self.examples)

        self._builder_class = Benchmark

    def _library(self) -> Any:
        return tl.datasets

    def _feature(self, shape: tuple[int | None, ...], dtype: np.dtype, **options: Any) -> Any:
        element = np.str_ if dtype.kind == "O" else dtype.type
        return self._tfds.features.Tensor(shape=shape, dtype=element, **options)

    def write(self, examples: Examples, folder: Path) -> Path:
        builder = self._builder_class(data_dir=str(folder))
        builder.examples = self.flattened(examples)
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare()
        return folder

    def read(self, folder: Path) -> Iterable[Any]:
        builder = self._builder_class(data_dir=str(folder))
        return builder.as_dataset(split="train").ragged_batch(1024)


class Tfds(Builder):
    name = "TFDS"

    def _library(self) -> Any:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.utils import gcs_utils

        gcs_utils._is_gcs_disabled = True  # Else some releases look for each dataset in a bucket.
        tfds.disable_progress_bar()
        logging.getLogger("absl").setLevel(logging.ERROR)
        return tfds

    def _feature(self, shape: tuple[int | None, ...], dtype: np.dtype, **options: Any) -> Any:
        # TFDS writes arrays of numbers much faster as raw bytes.
        is_numbers = bool(shape) and dtype.kind != "O"
        return super()._feature(shape, dtype, encoding="bytes" if is_numbers else "none")


class HuggingFace(_FlatFeatures):
    name = "Hugging Face"
    order = "same"

    def write(self, examples: Examples, folder: Path) -> Path:
        import datasets

        datasets.disable_progress_bars()
        features = {}
        for name, (shape, dtype) in self.features.items():
            element = datasets.Value("binary" if dtype.kind == "O" else dtype.name)
            features[name] = datasets.List(element, length=shape[0] or -1) if shape else element
        dataset = datasets.Dataset.from_generator(
            lambda: self.flattened(examples),
            features=datasets.Features(features),
            cache_dir=str(folder / "cache"),
            fingerprint="benchmark",  # Else it would hash the generator, with all of its data.
        )
        dataset.to_parquet(folder / "rows.parquet")
        return folder / "rows.parquet"

    def read(self, folder: Path) -> Iterable[Any]:
        return [pq.read_table(folder / "rows.parquet")]


class HuggingFaceFromLists(HuggingFace):
    """It often takes Python's lists faster than arrays, even counting the conversion."""

    name = "Hugging Face, from lists"

    def flattened(self, examples: Examples) -> Iterator[dict[str, Any]]:
        for example in super().flattened(examples):
            yield {name: cell.tolist() for name, cell in example.items()}
