"""Decoders written as TensorFlow graphs, and stored as SavedModels that tfx-bsl also reads."""

import abc
import os

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfxio_lite.errors import (
    ArgumentError,
    CorruptionError,
    NotFoundError,
    StorageError,
    also,
    unknown_name,
)
from tfxio_lite.typing import PathText, Tensor

# A SavedModel holds no strings of its own, so the name travels as part of a signature's name.
_INDEX_SIGNATURE = "__record_index_tensor_name__:"
# What TensorFlow raises for files that are missing, cut short or garbled, and for unknown ops.
_SIGNS_OF_DAMAGE = (
    tf.errors.DataLossError,
    tf.errors.InvalidArgumentError,
    tf.errors.NotFoundError,
    tf.errors.OutOfRangeError,
)


class TFGraphRecordDecoder(abc.ABC):
    """Turns a batch of serialized records of any kind into tensors.

    >>> class Words(TFGraphRecordDecoder):
    ...     def decode_record(self, records):
    ...         return {"words": tf.strings.split(records)}
    >>> Words().output_type_specs()["words"].shape
    TensorShape([None, None])
    """

    @abc.abstractmethod
    def decode_record(self, records: tf.Tensor) -> dict[str, Tensor]:
        """Return batched tensors for a vector of strings. It is traced once, without AutoGraph.

        Args:
            records: a `tf.string` vector, with one serialized record in each element.
        """

    @property
    def record_index_tensor_name(self) -> str | None:
        """The output that names each row's record, if a record may give any number of rows.

        That output is a ragged or sparse tensor of integers, with one value a row.
        """
        return None

    def output_type_specs(self) -> dict[str, tf.TypeSpec]:
        """Return the spec of each tensor that `decode_record` gives."""
        return _output_specs(_traced(self))

    def save(self, path: PathText) -> None:
        """Store the decoder, as `save_decoder` does.

        Args:
            path: the folder to write.
        """
        save_decoder(self, path)


class LoadedDecoder:
    """What `load_decoder` returns. It acts like the decoder that was saved."""

    def __init__(self, loaded_module: tf.Module) -> None:
        self._module = loaded_module  # It owns the tables and variables that the graph uses.
        names = (name for name in loaded_module.signatures if name.startswith(_INDEX_SIGNATURE))
        self._index_name = next((name.removeprefix(_INDEX_SIGNATURE) for name in names), None)

    def decode_record(self, record: tf.Tensor) -> dict[str, Tensor]:
        return self._module.decode_fun(record)

    @property
    def record_index_tensor_name(self) -> str | None:
        return self._index_name

    def output_type_specs(self) -> dict[str, tf.TypeSpec]:
        return _output_specs(self._module.decode_fun)


def save_decoder(decoder: TFGraphRecordDecoder, path: PathText) -> None:
    """Store a decoder's graph in a folder, with the tables and variables that it holds.

    Args:
        decoder: an instance of your subclass of `TFGraphRecordDecoder`.
        path: the folder to write.

    Raises:
        UnknownNameError: `record_index_tensor_name` names none of the outputs.
        StorageError: the folder could not be written.
    """
    module, signatures = tf.Module(), {}
    module.decode_fun = _traced(decoder)
    resources = (tf.Variable, tf.Module, tf.saved_model.experimental.TrackableResource)
    module.resources = [value for value in vars(decoder).values() if isinstance(value, resources)]
    if (name := decoder.record_index_tensor_name) is not None:
        if name not in (specs := _output_specs(module.decode_fun)):
            unknown = unknown_name("output in record_index_tensor_name", name, specs)
            raise also(AssertionError, unknown)
        constant = tf.function(lambda: tf.constant(name), autograph=False)
        signatures[_INDEX_SIGNATURE + name] = constant.get_concrete_function()
    try:
        tf.saved_model.save(module, os.fspath(path), signatures)
    except tf.errors.OpError as error:
        raise StorageError(f"Cannot save a decoder in {path}: {error.message}") from error


def load_decoder(path: PathText) -> LoadedDecoder:
    """Load a saved decoder. A graph is a program: load only those that you trust.

    Args:
        path: the folder that `save_decoder` wrote.

    Returns:
        The decoder, with `decode_record` and `output_type_specs`.

    Raises:
        NotFoundError: the folder holds no SavedModel.
        ArgumentError: it holds one that is no decoder.
        CorruptionError: it is damaged, or needs custom ops that are not imported.
        StorageError: it could not be read.
    """
    path = os.fspath(path)
    try:
        module = tf.saved_model.load(path) if tf.saved_model.contains_saved_model(path) else None
    except (OSError, DecodeError, RuntimeError, ValueError, tf.errors.OpError) as error:
        if _is_failed_request(error):
            raise StorageError(f"Cannot read the decoder in {path}: {error}") from error
        raise CorruptionError(
            f"Cannot load the decoder in {path}: {error} Save it again or, if it uses custom ops, "
            "import their package first."
        ) from error
    if module is None:
        raise NotFoundError(f"{path} holds no saved decoder. Write one with save_decoder.")
    if not hasattr(module, "decode_fun"):
        problem = f"{path} is a SavedModel, but not a decoder. Use save_decoder."
        raise also(AssertionError, ArgumentError(problem))
    return LoadedDecoder(module)


def _is_failed_request(error: BaseException | None) -> bool:
    """TensorFlow wraps some of its errors in Python's, so the first of its own decides."""
    while error is not None and not isinstance(error, tf.errors.OpError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, _SIGNS_OF_DAMAGE)


def _traced(decoder: TFGraphRecordDecoder) -> tf.types.experimental.ConcreteFunction:
    function = tf.function(decoder.decode_record, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([None], tf.string))
    if not isinstance(traced.structured_outputs, dict):
        problem = f"{type(decoder).__name__}.decode_record must return a dict of tensors."
        raise also(AssertionError, ArgumentError(problem))
    return traced


def _output_specs(function: tf.types.experimental.ConcreteFunction) -> dict[str, tf.TypeSpec]:
    return {name: _spec_of(output) for name, output in function.structured_outputs.items()}


def _spec_of(output: Tensor) -> tf.TypeSpec:
    """A traced function has symbolic outputs. A loaded one has specs, and names the dense ones."""
    if isinstance(output, tf.TensorSpec):
        return tf.TensorSpec(output.shape, output.dtype)
    return output if isinstance(output, tf.TypeSpec) else tf.type_spec_from_value(output)
