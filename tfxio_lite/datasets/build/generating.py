"""Run a builder's hooks, and write each split that they give, here or with Beam."""

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING

from tfxio_lite.datasets import progress
from tfxio_lite.datasets.build.publishing import Build
from tfxio_lite.datasets.build.split_writing import SplitJob, describe_split, write_split
from tfxio_lite.datasets.download.config import DownloadConfig
from tfxio_lite.datasets.download.manager import DownloadManager
from tfxio_lite.datasets.info.splits import SplitDict
from tfxio_lite.datasets.info.stored import checked_split_name, require_named
from tfxio_lite.errors import ArgumentError, import_optional
from tfxio_lite.writing.options import DEFAULT_BYTES_PER_SHARD

if TYPE_CHECKING:
    import apache_beam as beam

    from tfxio_lite.datasets.builders import GeneratorBasedBuilder


@dataclasses.dataclass
class SplitGenerator:
    """A split's name, and the arguments for which `_generate_examples` yields its examples.

    Args:
        name: the split's name, such as "train".
        gen_kwargs: the keyword arguments of `_generate_examples`.
    """

    name: str
    gen_kwargs: dict[str, object] | None = dataclasses.field(default_factory=dict)


def generate(
    builder: "GeneratorBasedBuilder",
    build: Build,
    dl_manager: DownloadManager,
    config: DownloadConfig,
    statistics: bool,
) -> SplitDict:
    """Write all splits into the build's scratch folder."""
    arguments = {}
    if "pipeline" in inspect.signature(builder._split_generators).parameters:
        arguments["pipeline"] = _beam().pipeline_for(config)
    generators = _by_name(builder, builder._split_generators(dl_manager, **arguments))
    build.require_free(generators)
    results, for_beam = {}, []
    for name, examples in generators.items():
        job = SplitJob(
            name,
            build.scratch / name,
            require_named(builder.info.features),
            not builder.info.disable_shuffling,
            config.ignore_duplicates,
            statistics,
            config.max_examples_per_split,
            config.num_shards,
            min(max(config.min_shard_size, DEFAULT_BYTES_PER_SHARD), config.max_shard_size),
        )
        if _is_for_beam(examples):
            for_beam.append((job, examples))
        elif isinstance(examples, Iterable):
            results[name] = write_split(job, examples, progress.wanted())
            build.keep_alive()
        else:
            raise ArgumentError(
                f"Split {name!r} is a {type(examples).__name__}, but must yield (key, example) "
                "or be a Beam PTransform. Give it self._generate_examples(...)."
            )
    if for_beam:
        pipeline = arguments.get("pipeline") or _beam().pipeline_for(config)
        _warn_of_local_paths(pipeline, dl_manager)
        results |= _beam().write_splits(pipeline, for_beam, builder.info.metadata, build.scratch)
    return SplitDict(describe_split(build.scratch / name, results[name]) for name in generators)


def _warn_of_local_paths(pipeline: "beam.Pipeline", dl_manager: DownloadManager) -> None:
    from tfxio_lite.datasets.build.clusters import is_on_cluster

    if dl_manager._local_path is not None and is_on_cluster(pipeline):
        warnings.warn(
            f"This build runs on {type(pipeline.runner).__name__}, but its files lie on this "
            f"machine, such as {dl_manager._local_path}. Unless every worker mounts that folder, "
            "give download_dir, and any extract_dir or manual_dir, as a store's URI.",
            stacklevel=6,
        )


def _by_name(builder: "GeneratorBasedBuilder", generators: object) -> dict[str, object]:
    listed = []
    if isinstance(generators, Iterable) and not isinstance(generators, Mapping):
        listed = list(generators)
    if listed and all(isinstance(each, SplitGenerator) for each in listed):
        pairs = [(s.name, builder._generate_examples(**(s.gen_kwargs or {}))) for s in listed]
    elif isinstance(generators, Mapping) and generators:
        pairs = list(generators.items())
    else:
        raise ArgumentError(
            "_split_generators must return a dict of generators or a list of SplitGenerator, "
            f"with one split or more, not {generators!r:.80}."
        )
    names = [checked_split_name(name) for name, _ in pairs]
    # Some filesystems ignore case.
    if len({name.lower() for name in names}) < len(names):
        raise ArgumentError(f"Each split needs a name of its own, but they are {names}.")
    return {name: examples for name, (_, examples) in zip(names, pairs, strict=True)}


def _is_for_beam(examples: object) -> bool:
    loaded = sys.modules.get("apache_beam")
    return loaded is not None and isinstance(examples, (loaded.PTransform, loaded.PCollection))


def _beam() -> ModuleType:
    return import_optional("tfxio_lite.datasets.build.beam_writing", "tfxio-lite[beam]")
