"""Other ways to turn a feature's stored tensors into what a reader gets."""

import abc
import functools
from collections.abc import Callable
from typing import Any

from tfxio_lite.datasets.features.connector import map_leaves

__all__ = ["Decoder", "PartialDecoding", "SkipDecoding", "make_decoder"]


class Decoder(abc.ABC):
    """Takes the place of one feature's `decode_example`. That feature is `self.feature`."""

    feature: Any = None

    def setup(self, *, feature: Any) -> None:
        self.feature = feature

    @abc.abstractmethod
    def decode_example(self, serialized_example: Any) -> Any:
        """Decode one example, or one item of a sequence, with TensorFlow ops."""


class SkipDecoding(Decoder):
    """Give what is stored, such as an image's bytes."""

    @property
    def dtype(self) -> Any:
        return map_leaves(lambda info: info.tf_dtype, self.feature.get_serialized_info())

    def decode_example(self, serialized_example: Any) -> Any:
        return serialized_example


class _FunctionDecoder(Decoder):
    def __init__(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs

    def decode_example(self, serialized_example: Any) -> Any:
        return self._function(serialized_example, self.feature, *self._args, **self._kwargs)


def make_decoder(output_dtype: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Decorate `function(stored, feature, ...)`, so that calling it with the rest gives a decoder.

    The output's dtype is found by tracing the function, so `output_dtype` may be left out.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        return functools.wraps(function)(functools.partial(_FunctionDecoder, function))

    return decorate


class PartialDecoding:
    """Read only some features. The other columns are not fetched.

    Args:
        features: a set or list of names, or a dict whose values are True or the same again.
        decoders: as for `load`.
    """

    def __init__(self, features: Any, decoders: Any = None) -> None:
        self.features, self.decoders = features, decoders
