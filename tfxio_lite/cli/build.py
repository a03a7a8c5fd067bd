"""`tfxio-lite build`: prepare the datasets of a builder's file, or of a name."""

import argparse
import contextlib
import importlib
import inspect
import json
import logging
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfxio_lite.cli.beam_flags import beam_flags
from tfxio_lite.errors import ArgumentError, NotFoundError
from tfxio_lite.sources.display.tables import printable, text_table
from tfxio_lite.typing import JsonObject

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder
    from tfxio_lite.datasets.info.dataset_info import DatasetInfo

TAKES_UNKNOWN_ARGUMENTS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Beam's pipeline options (written --name=value) apply to splits that are PTransforms. "
        "Options may also be spelt as TFDS spells them, with underscores."
    )

    def add(flag: str, **settings: Any) -> None:
        parser.add_argument(flag, **settings)
        if "-" in flag[2:]:
            name = flag[2:].replace("-", "_")
            hidden: dict[str, Any] = {"help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
            parser.add_argument(f"--{name}", **settings | hidden)

    parser.add_argument(
        "dataset",
        metavar="FILE_OR_NAME",
        help="a Python file that defines builders, its folder, or name[/config][:version]",
    )
    add("--imports", metavar="A,B", default="", help="modules that define the named builder")
    add("--config", metavar="NAME", help="build only this config (default: all of them)")
    default = "$TFXIO_LITE_DATA_DIR or ~/tfxio_lite_datasets"
    add("--data-dir", metavar="FOLDER", help=f"a folder or URI (default: {default})")
    add("--mirror", metavar="FOLDER", help="copy prepared data from this folder or URI")
    add("--overwrite", action="store_true", help="generate again, even if it is prepared")
    add("--max-examples-per-split", type=int, metavar="N", help="stop early, to try a builder")
    add("--num-shards", type=int, metavar="N", help="the number of files in each split")
    add("--compute-stats", choices=("auto", "force", "skip"), default="auto", help="statistics")
    add("--download-dir", metavar="FOLDER", help="(default: downloads, in the data folder)")
    add("--extract-dir", metavar="FOLDER", help="(default: extracted, in the download folder)")
    add("--manual-dir", metavar="FOLDER", help="where the files are that you fetched yourself")
    add("--register-checksums", action="store_true", help="record downloads in checksums.tsv")
    add("--force-checksums-validation", action="store_true", help="refuse unlisted downloads")
    add("--runner", help="the Beam runner, such as FnApiRunner or DataflowRunner")
    add("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite import datasets
    from tfxio_lite.datasets.info.display import splits_table

    config = datasets.download.DownloadConfig(
        extract_dir=arguments.extract_dir,
        manual_dir=arguments.manual_dir,
        compute_stats=arguments.compute_stats,
        max_examples_per_split=arguments.max_examples_per_split,
        register_checksums=arguments.register_checksums,
        force_checksums_validation=arguments.force_checksums_validation,
        beam_options=beam_flags(arguments, "build"),
        num_shards=arguments.num_shards,
    )
    if arguments.overwrite:
        config.download_mode = datasets.GenerateMode.REUSE_CACHE_IF_EXISTS
    # What a builder prints must not land in the JSON.
    with _importing_from(os.getcwd()), _logging(), contextlib.redirect_stdout(sys.stderr):
        for module in arguments.imports.replace(",", " ").split():
            importlib.import_module(module)
        file = _builder_file(arguments.dataset)
        with _importing_from(str(file.parent) if file else os.getcwd()):
            builders = _builders(arguments, file)
            for builder in builders:
                builder.download_and_prepare(
                    download_dir=arguments.download_dir, download_config=config
                )
    if arguments.json:
        print(json.dumps([_summary(builder.info) for builder in builders]))
        return 0
    for builder in builders:
        print(printable(f"{builder.info.full_name} is in {builder.data_dir}"))
        print(splits_table(builder.info, text_table))
    return 0


def _builder_file(text: str) -> Path | None:
    path = Path(text).absolute()
    if text.endswith(".py"):
        if not path.is_file():
            raise NotFoundError(f"{text} does not exist. Check the path.")
        return path
    name = path.resolve().name
    candidates = (path / f"{name}_dataset_builder.py", path / f"{name}.py")
    return next((file for file in candidates if file.is_file()), None)


def _builders(arguments: argparse.Namespace, file: Path | None) -> "list[DatasetBuilder]":
    from tfxio_lite import datasets
    from tfxio_lite.datasets import registry

    options: dict[str, Any] = {"data_dir": arguments.data_dir, "mirror": arguments.mirror}
    if file is not None:
        classes = _classes_in(file)
    else:
        name, named = registry.parse_reference(arguments.dataset)
        options = registry.joined(named, options | {"config": arguments.config})
        found = registry.find_class(name)
        if found is None or options["config"] is not None:
            return [datasets.builder(name, **options)]
        classes = [found]
    options.pop("config", None)
    return [
        each(config=config, **options)
        for each in classes
        for config in ([arguments.config] if arguments.config else each.builder_configs or [None])
    ]


def _classes_in(file: Path) -> "list[type[DatasetBuilder]]":
    from tfxio_lite.datasets.builders import DatasetBuilder

    # The module does not stay imported, so Beam sends its code to the workers by value.
    module = f"{file.resolve().parent.name}.{file.stem}"
    classes = [
        each
        for each in runpy.run_path(str(file), run_name=module).values()
        if isinstance(each, type) and issubclass(each, DatasetBuilder)
        if each.__module__ == module and not inspect.isabstract(each)
    ]
    if not classes:
        raise ArgumentError(
            f"{file} defines no builder. It needs a subclass of tfxio_lite's GeneratorBasedBuilder "
            "with _info, _split_generators and _generate_examples."
        )
    return list(dict.fromkeys(classes))


def _summary(info: "DatasetInfo") -> JsonObject:
    splits = {
        name: {
            "path": split.path,
            "rows": split.num_examples,
            "shards": split.num_shards,
            "bytes": split.num_bytes,
        }
        for name, split in info.splits.items()
    }
    return {"name": info.full_name, "data_dir": info.data_dir, "splits": splits}


@contextlib.contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextlib.contextmanager
def _logging() -> Iterator[None]:
    """Say on standard error whether each dataset is reused, copied or generated."""
    logger, handler = logging.getLogger("tfxio_lite.datasets"), logging.StreamHandler(sys.stderr)
    level, propagates = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates
