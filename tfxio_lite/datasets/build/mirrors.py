"""A mirror is another data_dir, whose prepared datasets are copied in place of generating them."""

import os
from concurrent.futures import ThreadPoolExecutor

from tfxio_lite.datasets.build.publishing import Build
from tfxio_lite.datasets.build.split_folders import COPY_THREADS
from tfxio_lite.datasets.build.split_writing import describe_split
from tfxio_lite.datasets.info.stored import StoredInfo
from tfxio_lite.errors import CorruptionError, NotFoundError
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.durability import make_durable_folder, sync
from tfxio_lite.storage.verify import verify_dataset
from tfxio_lite.typing import FileSystemLike, PathLike

HOME_DATA_DIR = os.path.join("~", "tfxio_lite_datasets")


def default_data_dir() -> str:
    return os.environ.get("TFXIO_LITE_DATA_DIR") or HOME_DATA_DIR


def resolve_roots(
    data_dir: PathLike | None, mirror: PathLike | None, filesystem: FileSystemLike | None
) -> tuple[Location, Location | None]:
    """`filesystem` is that of the arguments. The environment's defaults are paths or URIs."""
    root = resolve(data_dir, filesystem) if data_dir else resolve(default_data_dir())
    if mirror is not None:
        return root, resolve(mirror, filesystem) if mirror else None
    return root, resolve(named) if (named := os.environ.get("TFXIO_LITE_MIRROR")) else None


def has_shards(folder: Location, info: StoredInfo) -> bool:
    """A mirror may hold the info alone."""
    return any((info.splits_root(folder) / name / MANIFEST_NAME).exists() for name in info.splits)


def copy_splits(folder: Location, info: StoredInfo, build: Build) -> None:
    """Stage a mirror's splits, and check every byte of the copies."""
    for name, split in info.splits.items():
        source, target = info.splits_root(folder) / name, build.scratch / name
        make_durable_folder(target)
        files = [*split.filenames, MANIFEST_NAME]
        try:
            with ThreadPoolExecutor(COPY_THREADS, "tfxio_lite-mirror") as pool:
                list(pool.map(_copy, [source / f for f in files], [target / f for f in files]))
            sync(target)
            verify_dataset(target)
            copied = describe_split(target)
            if (copied.fingerprint, copied.filenames) != (split.fingerprint, split.filenames):
                raise CorruptionError("its shards are not those that its info describes")
        except (CorruptionError, NotFoundError) as error:
            problem = str(error).replace(str(target), str(source))
            raise CorruptionError(
                f"The mirror's {source} is damaged, so nothing was copied. Repair it, or generate "
                f"the data with DownloadConfig(try_download_gcs=False).\n{problem}"
            ) from error
        build.keep_alive()


def _copy(source: Location, target: Location) -> None:
    source.copy_to(target)
    sync(target)
