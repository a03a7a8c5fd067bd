"""The settings of a build."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tfxio_lite.errors import unknown_name, whole_number
from tfxio_lite.typing import PathText

if TYPE_CHECKING:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

_Member = TypeVar("_Member", bound=enum.Enum)


class GenerateMode(enum.StrEnum):
    """What a build reuses: the dataset, only its shards, only the downloads, or nothing."""

    REUSE_DATASET_IF_EXISTS = enum.auto()
    UPDATE_DATASET_INFO = enum.auto()
    REUSE_CACHE_IF_EXISTS = enum.auto()
    FORCE_REDOWNLOAD = enum.auto()

    @property
    def force_download(self) -> bool:
        """Whether files are fetched again, though the cache has them."""
        return self is GenerateMode.FORCE_REDOWNLOAD

    @property
    def overwrite_dataset(self) -> bool:
        """Whether a prepared dataset is built again."""
        return self.force_download or self is GenerateMode.REUSE_CACHE_IF_EXISTS


class ComputeStatsMode(enum.Enum):
    """Compute statistics unless they are known, always, or never."""

    AUTO = "auto"
    FORCE = "force"
    SKIP = "skip"


@dataclasses.dataclass(eq=False)
class DownloadConfig:
    """How `download_and_prepare` works.

    Attributes:
        extract_dir: where archives are unpacked. By default `extracted`, in the folder of
            downloads.
        manual_dir: where files that were fetched by hand lie. By default `manual`, in the same
            folder.
        download_mode: a `GenerateMode`, which says what may be reused.
        compute_stats: a `ComputeStatsMode`, which says when statistics are computed.
        max_examples_per_split: stop each split after this many examples, for a trial.
        register_checksums: record each download in the `checksums.tsv` beside the builder.
        force_checksums_validation: refuse a download that has no checksum there.
        beam_runner: the runner for splits that are PTransforms. By default they run here.
        beam_options: that runner's `PipelineOptions`, or a list of flags.
        try_download_gcs: whether prepared shards may be copied from the mirror.
        verify_ssl: whether to check servers' certificates.
        override_max_simultaneous_downloads: how many files are fetched at once.
        num_shards: how many files each split gets, if it has that many examples.
        min_shard_size: a lower bound on the bytes at which shards otherwise end, 128 MiB.
        max_shard_size: an upper bound on the same.
        ignore_duplicates: keep one example of each key, in place of failing.
        nondeterministic_order: has no effect, since the order is always that of the keys.
    """

    extract_dir: PathText | None = None
    manual_dir: PathText | None = None
    download_mode: GenerateMode = GenerateMode.REUSE_DATASET_IF_EXISTS
    compute_stats: ComputeStatsMode = ComputeStatsMode.AUTO
    max_examples_per_split: int | None = None
    register_checksums: bool = False
    force_checksums_validation: bool = False
    beam_runner: "str | beam.runners.PipelineRunner | None" = None
    beam_options: "PipelineOptions | Sequence[str] | None" = None
    try_download_gcs: bool = True
    verify_ssl: bool = True
    override_max_simultaneous_downloads: int | None = None
    num_shards: int | None = None
    min_shard_size: int = 64 << 20
    max_shard_size: int = 1 << 30
    ignore_duplicates: bool = False
    nondeterministic_order: bool = False

    def __post_init__(self) -> None:
        self.download_mode = _member(GenerateMode, "download_mode", self.download_mode)
        self.compute_stats = _member(ComputeStatsMode, "compute_stats", self.compute_stats)
        for name, minimum in (
            ("max_examples_per_split", 0),
            ("override_max_simultaneous_downloads", 1),
            ("num_shards", 1),
        ):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), minimum)
        whole_number("min_shard_size", self.min_shard_size, 0)
        whole_number("max_shard_size", self.max_shard_size)

    def replace(self, **changes: Any) -> "DownloadConfig":
        """Return a copy with some settings changed.

        Args:
            **changes: new values, by the settings' names.
        """
        return dataclasses.replace(self, **changes)


def _member(kind: type[_Member], name: str, value: object) -> _Member:
    try:
        return kind(value.lower() if isinstance(value, str) else value)
    except ValueError:
        raise unknown_name(name, value, [member.value for member in kind]) from None
