"""`Dataset.map`, with the function's ops run one after another in the calling thread.

`Dataset.map` hands each op to a pool of threads, and has no argument to stop that. For the many
small ops that cut a batch, the handing over costs up to as much again as the work.
"""

from collections.abc import Callable

import tensorflow as tf


def map_inline(dataset: tf.data.Dataset, function: Callable[..., object]) -> tf.data.Dataset:
    """Map an eager dataset whose elements are tuples of dense tensors, nested in any way."""
    element_spec = None

    def flat_function(*tensors: tf.Tensor) -> list[tf.Tensor]:
        nonlocal element_spec
        element = function(*tf.nest.pack_sequence_as(dataset.element_spec, tensors))
        element_spec = tf.nest.map_structure(tf.type_spec_from_value, element)
        return [_as_one_tensor(value) for value in tf.nest.flatten(element)]

    traced = tf.function(flat_function, autograph=False)
    concrete = traced.get_concrete_function(*tf.nest.flatten(dataset.element_spec))
    outputs = concrete.structured_outputs
    variant = tf.raw_ops.MapDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=concrete.captured_inputs,
        f=concrete,
        output_types=[output.dtype for output in outputs],
        output_shapes=[
            tf.TensorShape(None) if output.dtype == tf.variant else output.shape
            for output in outputs
        ],
        use_inter_op_parallelism=False,
        preserve_cardinality=True,
        force_synchronous=True,
    )
    mapped = tf.data.experimental.from_variant(variant, element_spec)
    # The variant holds no Python object, and a callback lives only as long as its stage does.
    mapped.earlier_stages = dataset, concrete
    return mapped


def _as_one_tensor(value: tf.Tensor | tf.RaggedTensor | tf.SparseTensor) -> tf.Tensor:
    """Between tf.data's stages, a ragged or sparse tensor travels as one variant."""
    if isinstance(value, tf.SparseTensor):
        return tf.io.serialize_sparse(value, out_type=tf.variant)
    if isinstance(value, tf.RaggedTensor):
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=value.nested_row_splits,
            rt_dense_values=value.flat_values,
            batched_input=False,
        )
    return value
