"""RecordBatches to batches of tensors, in a pipeline."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from tfxio_lite.backends.frameworks import backend
from tfxio_lite.conversion.adapter import TensorAdapter, TensorAdapterConfig
from tfxio_lite.conversion.codecs.protocol import codec_for, decode_tensors
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.representations import from_representations
from tfxio_lite.tensors.nesting import nest


class ToTensors(beam.PTransform):
    """Turn each RecordBatch into a dict of batched tensors, as a `TensorAdapter` does.

    Args:
        adapter_config: such as `source.TensorAdapterConfig()`.
        framework: "tf", "numpy", "torch" or "jax". Workers import only this one.

    Raises:
        ArgumentError: `adapter_config` is no `TensorAdapterConfig`.
    """

    def __init__(self, adapter_config: TensorAdapterConfig, *, framework: str = "tf") -> None:
        super().__init__()
        if not isinstance(adapter_config, TensorAdapterConfig):
            raise ArgumentError(
                f"Expected a TensorAdapterConfig, not {type(adapter_config).__name__}. Pass "
                "source.TensorAdapterConfig()."
            )
        # Bad arguments fail here, and not on a cluster.
        TensorAdapter(adapter_config)
        backend(framework)
        schema, representations = adapter_config.arrow_schema, adapter_config.tensor_representations
        self._layouts = list(from_representations(schema, representations).values())
        self._framework = framework

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        """Return the PCollection of dicts of tensors. Beam calls this.

        Args:
            batches: a PCollection of RecordBatches.
        """
        return batches | "Decode" >> beam.ParDo(_Decode(self._layouts, self._framework))


@beam.typehints.with_output_types(Any)
class _Decode(beam.DoFn):
    def __init__(self, layouts: Sequence[Layout], framework: str) -> None:
        self._layouts, self._framework = layouts, framework

    def setup(self) -> None:
        self._codecs = [codec_for(layout) for layout in self._layouts]
        self._paths = [layout.path for layout in self._layouts]

    def process(self, batch: pa.RecordBatch) -> Iterator[Any]:
        tensors = map(backend(self._framework).wrap, decode_tensors(self._codecs, batch))
        yield nest(zip(self._paths, tensors, strict=True))
