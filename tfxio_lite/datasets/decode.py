"""Other ways to turn a feature's stored tensors into what a reader gets."""

import abc
import functools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from tfxio_lite.datasets import absent
from tfxio_lite.datasets.features.connector import FeatureConnector, map_leaves
from tfxio_lite.typing import DTypeLike, Nested, Tensor

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = ["Decoder", "PartialDecoding", "SkipDecoding", "make_decoder"]
__getattr__ = absent.module_getattr("decode")

# Names, or a dict whose values are True or the same again. Features stand for their names.
Wanted: TypeAlias = Collection[str] | Mapping[str, "bool | Wanted"] | FeatureConnector


class Decoder(abc.ABC):
    """Takes the place of one feature's `decode_example`. That feature is `self.feature`."""

    feature: Any = None

    def setup(self, *, feature: FeatureConnector) -> None:
        """Take note of the feature, before any example is decoded.

        Args:
            feature: the one that this decoder stands in for. It becomes `self.feature`.
        """
        self.feature = feature

    @abc.abstractmethod
    def decode_example(self, serialized_example: Any) -> Any:
        """Decode one example, or one item of a sequence, with TensorFlow ops.

        Args:
            serialized_example: the stored tensor, or a dict of them.

        Returns:
            What a reader is to get.
        """


class SkipDecoding(Decoder):
    """Give what is stored, such as an image's bytes."""

    @property
    def dtype(self) -> "Nested[tf.DType]":
        """The dtype in which the feature is stored."""
        return map_leaves(lambda info: info.tf_dtype, self.feature.get_serialized_info())

    def decode_example(self, serialized_example: Nested[Tensor]) -> object:
        """Return the stored value as it is.

        Args:
            serialized_example: the stored tensor, or a dict of them.
        """
        return serialized_example


class _FunctionDecoder(Decoder):
    def __init__(self, function: Callable[..., object], *args: object, **kwargs: object) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs

    def decode_example(self, serialized_example: Nested[Tensor]) -> object:
        return self._function(serialized_example, self.feature, *self._args, **self._kwargs)


def make_decoder(
    output_dtype: Nested[DTypeLike] | None = None,
) -> Callable[[Callable[..., object]], Callable[..., Decoder]]:
    """Decorate `function(stored, feature, ...)`, so that calling it with the rest gives a decoder.

    Args:
        output_dtype: may be left out, since it is found by tracing the function.

    Returns:
        The decorator.
    """

    def decorate(function: Callable[..., object]) -> Callable[..., Decoder]:
        return functools.wraps(function)(functools.partial(_FunctionDecoder, function))

    return decorate


class PartialDecoding:
    """Read only some features. The other columns are not fetched.

    Args:
        features: a set or list of names, or a dict whose values are True or the same again.
        decoders: as for `load`.
    """

    def __init__(self, features: Wanted, decoders: Nested[Decoder] | None = None) -> None:
        self.features, self.decoders = features, decoders


# What `decoders=` takes.
Decoders: TypeAlias = Nested[Decoder] | PartialDecoding
