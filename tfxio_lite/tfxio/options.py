"""The options of a TFXIO's local readers. As in tfx-bsl, they shuffle and repeat by default."""

from typing import NamedTuple


class RecordBatchesOptions(NamedTuple):
    """How `TFXIO.RecordBatches` reads.

    Attributes:
        drop_final_batch: leave out a short batch at the very end. Batches run on across epochs.
        num_epochs: None repeats without end.
        shuffle_buffer_size: the fewest rows that are mixed at once. Usually far more are.
        shuffle_seed: None draws a new one.
    """

    batch_size: int
    drop_final_batch: bool = False
    num_epochs: int | None = None
    shuffle: bool = True
    shuffle_buffer_size: int = 10000
    shuffle_seed: int | None = None


class TensorFlowDatasetOptions(NamedTuple):
    """How `TFXIO.TensorFlowDataset` reads. The first six are those of `RecordBatchesOptions`.

    Attributes:
        prefetch_buffer_size: batches to keep ready. -1 leaves it to tf.data.
        reader_num_threads, parser_num_threads: one pool both reads and converts, and it has the
            greater of these sizes. -1 goes by the number of cores.
        sloppy_ordering: allows any order. The order stays exact, since that costs nothing here.
        label_key: yield `(features, label)`, with this tensor as the label.
    """

    batch_size: int
    drop_final_batch: bool = False
    num_epochs: int | None = None
    shuffle: bool = True
    shuffle_buffer_size: int = 10000
    shuffle_seed: int | None = None
    prefetch_buffer_size: int = -1
    reader_num_threads: int = -1
    parser_num_threads: int = -1
    sloppy_ordering: bool = False
    label_key: str | None = None
