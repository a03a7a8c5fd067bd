"""A TFXIO's options turned into a pass of the loader's machinery."""

import json
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

from tfxio_lite.errors import ArgumentError, whole_number
from tfxio_lite.loader.batches.blocks import BlockDecoder
from tfxio_lite.loader.batches.labels import labelled
from tfxio_lite.loader.order import Order, checked_seed
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.plan import Plan, block_rows_for
from tfxio_lite.loader.state import data_identity, order_settings
from tfxio_lite.loader.tf_dataset import make_tf_dataset, needs_own_share
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.options import RecordBatchesOptions, TensorFlowDatasetOptions

if TYPE_CHECKING:
    import tensorflow as tf


def pass_for(
    source: Source,
    options: RecordBatchesOptions | TensorFlowDatasetOptions,
    draw_seed: Callable[[], int] = lambda: secrets.randbits(63),
) -> Pass:
    if not hasattr(options, "drop_final_batch"):
        raise ArgumentError(
            f"Expected options, such as tl.RecordBatchesOptions(batch_size=32), not {options!r}."
        )
    batch_size = whole_number("batch_size", options.batch_size)
    seed = options.shuffle_seed
    order = Order(
        batch_size,
        bool(options.shuffle),
        draw_seed() if seed is None else checked_seed("shuffle_seed", seed),
        whole_number("shuffle_buffer_size", options.shuffle_buffer_size if options.shuffle else 1),
    )
    epochs = options.num_epochs
    plan = Plan(
        source.num_rows,
        batch_size,
        block_rows_for(source, batch_size),
        None if epochs in (None, -1) else whole_number("num_epochs", epochs, 0),
        joins_epochs=True,
        # An endless pass has no short batch. As in tfx-bsl, its spec says so.
        drops_last=bool(options.drop_final_batch) or epochs is None,
    )
    return Pass(source, order, plan)


def tensorflow_dataset(source: Source, options: TensorFlowDatasetOptions) -> "tf.data.Dataset":
    from tfxio_lite.backends.tf_data import draw_seed

    if not hasattr(options, "label_key"):
        raise ArgumentError(f"Expected tl.TensorFlowDatasetOptions, not {options!r}.")
    reading = pass_for(source, options, draw_seed)
    decoder = BlockDecoder(source, reading.plan.batch_size, {})
    threads = max(
        whole_number("reader_num_threads", options.reader_num_threads, -1),
        whole_number("parser_num_threads", options.parser_num_threads, -1),
    )
    settings = order_settings(reading.order) | {"seed": options.shuffle_seed}
    return make_tf_dataset(
        reading,
        decoder,
        json.dumps(data_identity(source) | settings),
        advances_epochs=True,
        asks_for_share=needs_own_share(reading.order, is_seed_drawn=options.shuffle_seed is None),
        structure=None if options.label_key is None else labelled(decoder.paths, options.label_key),
        threads=threads if threads > 0 else None,
        prefetch=whole_number("prefetch_buffer_size", options.prefetch_buffer_size, -1),
    )
