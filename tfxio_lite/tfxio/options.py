"""The options of a TFXIO's local readers. As in tfx-bsl, they shuffle and repeat by default."""

from typing import NamedTuple


class RecordBatchesOptions(NamedTuple):
    """How `TFXIO.RecordBatches` reads.

    Attributes:
        batch_size: the rows in one batch.
        drop_final_batch: leave out a short batch at the very end. Batches run on across epochs.
        num_epochs: how often to read the rows. None repeats without end.
        shuffle: whether each epoch has a new, random order.
        shuffle_buffer_size: the fewest rows that are mixed at once. Usually far more are.
        shuffle_seed: fixes the shuffled order. None draws a new one.
    """

    batch_size: int
    drop_final_batch: bool = False
    num_epochs: int | None = None
    shuffle: bool = True
    shuffle_buffer_size: int = 10000
    shuffle_seed: int | None = None


class TensorFlowDatasetOptions(NamedTuple):
    """How `TFXIO.TensorFlowDataset` reads.

    Attributes:
        batch_size: the rows in one batch.
        drop_final_batch: leave out a short batch at the very end. Batches run on across epochs.
        num_epochs: how often to read the rows. None repeats without end.
        shuffle: whether each epoch has a new, random order.
        shuffle_buffer_size: the fewest rows that are mixed at once. Usually far more are.
        shuffle_seed: fixes the shuffled order. None draws a new one.
        prefetch_buffer_size: batches to keep ready. -1 leaves it to tf.data.
        reader_num_threads: how many threads read and convert. -1 goes by the number of cores.
        parser_num_threads: the same. There is one pool, and it has the greater of the two sizes.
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
