import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Set before any library loads, and inherited by subprocesses: tests reach only loopback.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
    JAX_PLATFORMS="cpu",
    CUDA_VISIBLE_DEVICES="-1",
    TF_CPP_MIN_LOG_LEVEL="2",
)

pytest_plugins = ["tests.s3_server", "tests.stores.servers", "tests.stores.fixtures"]
# PyTorch loads its GPU compiler if it can, and that crashes a process that has loaded TensorFlow.
sys.modules.setdefault("triton", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever of our modules are loaded, which depends on the
# tests that ran before in the process. It has no setting against that.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real input files, which lies beside the checkout and is not part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real input files in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def kernels_take_small_input():
    """Otherwise the path that a test takes would depend on how much earlier tests had read."""
    from tfxio_lite.kernels.declaring import kernel_mode

    with kernel_mode("always"):
        yield


@pytest.fixture(scope="session", autouse=True)
def retries_do_not_wait():
    from tfxio_lite.storage.filesystems.fetching import retrying

    retrying.PAUSE_SECONDS = (0,) * len(retrying.PAUSE_SECONDS)
