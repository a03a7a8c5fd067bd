"""Side-by-side measurements of tfxio_lite and its peers. Run `python -m benchmarks --help`."""

import os

# Set before any library loads, and inherited by subprocesses: nothing here needs a network or GPU.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    CUDA_VISIBLE_DEVICES="-1",
)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
