"""Sizes past which input is refused. docs/reference/guarantees.md lists them for users."""

# Dimensions of a tensor, and levels of nested lists, structs or dicts. Arrow IPC stops at 64.
MAX_NESTING = 32
# One string or one serialized record. A Parquet page and a protobuf both end at 2 GiB.
MAX_VALUE_BYTES = 1 << 30
# One row of one column, which a Parquet page must hold whole.
MAX_CELL_BYTES = 1 << 30
# A shard takes 700 to 900 bytes of a manifest. Reading one takes ten times its size in memory.
MAX_SHARD_LIST_BYTES = 1 << 30
# Any other document that describes a dataset.
MAX_MANIFEST_BYTES = 256 << 20
# Elements that padding or a default value may produce for one tensor of one batch.
MAX_PADDED_ELEMENTS = 1 << 30
# Different keys at one place in JSON. Objects that are used as maps would give a column for each.
MAX_JSON_KEYS = 100_000
# Slices in one pass of statistics. Each has summaries of its own.
MAX_SLICES = 1000
# Pixels of one image that is decoded. Pillow warns of a decompression bomb from about here.
MAX_IMAGE_PIXELS = 80_000_000
# Samples of one sound that is decoded, over all its channels: 4.6 hours of one at 16 kHz.
MAX_AUDIO_SAMPLES = 1 << 28
# The YAML of a Hugging Face card, and the features that it declares, over all its configs.
MAX_CARD_BYTES = 16 << 20
MAX_CARD_FEATURES = 1_000_000
