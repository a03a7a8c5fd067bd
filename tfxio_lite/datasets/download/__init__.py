"""Fetching and unpacking a builder's files, and the settings of a build."""

from tfxio_lite.datasets import absent
from tfxio_lite.datasets.download.archives import ExtractMethod, Resource, iter_archive
from tfxio_lite.datasets.download.checksums import UrlInfo
from tfxio_lite.datasets.download.config import ComputeStatsMode, DownloadConfig, GenerateMode
from tfxio_lite.datasets.download.manager import DownloadManager
from tfxio_lite.datasets.errors import DownloadError, ExtractError, NonMatchingChecksumError

__all__ = [
    "ComputeStatsMode",
    "DownloadConfig",
    "DownloadError",
    "DownloadManager",
    "ExtractError",
    "ExtractMethod",
    "GenerateMode",
    "NonMatchingChecksumError",
    "Resource",
    "UrlInfo",
    "iter_archive",
]

__getattr__ = absent.module_getattr("download")
