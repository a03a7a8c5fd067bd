"""How a pass is cut into batches, and the batches into blocks, which are the unit of work."""

import dataclasses

import numpy as np

from tfxio_lite.sources.fragments import rows_of
from tfxio_lite.sources.source import Source

# A block is about one fragment. Below this size its fixed costs show, and above it, its memory.
_BLOCK_BYTES = range(1 << 20, 32 << 20)
_SMALL_BLOCK_ROWS = 8192
# Enough images to hide a block's fixed costs, and few enough to keep every thread busy.
_DECODED_BLOCK_ROWS = 32


def block_rows_for(source: Source, batch_size: int, padded_bytes: int = 0) -> int:
    """Return a whole number of batches. `padded_bytes` is what padding may add to a row."""
    if source.format.decodes_media:  # Its fragments' sizes say little of the decoded rows'.
        return max(_DECODED_BLOCK_ROWS // batch_size, 1) * batch_size
    fragments, rows = source.fragments, source.num_rows
    if not rows:
        return batch_size
    row_bytes = source.num_bytes // rows + padded_bytes + 1
    usual = int(np.partition(rows_of(fragments), len(fragments) // 2)[len(fragments) // 2])
    least = min(_BLOCK_BYTES.start // row_bytes, _SMALL_BLOCK_ROWS, rows)
    chosen = min(max(usual, least), _BLOCK_BYTES.stop // row_bytes)
    return max((chosen + batch_size // 2) // batch_size, 1) * batch_size


@dataclasses.dataclass(frozen=True)
class Plan:
    """A pass over one worker's stream of rows.

    Attributes:
        epoch_rows: how many rows the worker gets in an epoch.
        num_epochs: None means without end.
        skipped: how many batches of the pass were consumed before.
        joins_epochs: a batch may hold the end of one epoch and the start of the next.
        drops_last: with `joins_epochs`, leave out a short batch at the very end.
    """

    epoch_rows: int
    batch_size: int
    block_rows: int
    num_epochs: int | None
    first_epoch: int = 0
    skipped: int = 0
    joins_epochs: bool = False
    drops_last: bool = False

    @property
    def epoch_batches(self) -> int:
        return -(-self.epoch_rows // self.batch_size)

    @property
    def batches(self) -> int | None:
        """How many batches remain, or None without end."""
        if self.num_epochs is None:
            return None if self.epoch_rows else 0
        if not self.joins_epochs:
            return max(self.epoch_batches * self.num_epochs - self.skipped, 0)
        full, rest = divmod(self.epoch_rows * self.num_epochs, self.batch_size)
        return max(full + (rest > 0 and not self.drops_last) - self.skipped, 0)

    @property
    def blocks(self) -> int | None:
        if not self.batches:
            return self.batches
        return self._block_of(self.skipped + self.batches - 1) - self._block_of(self.skipped) + 1

    def block(self, index: int) -> range:
        """Return the stream positions of a block. Its batches are full, except perhaps the last."""
        index += self._block_of(self.skipped)
        if self.joins_epochs:
            start, end = index * self.block_rows, None
            if self.num_epochs is not None:
                end = self.epoch_rows * self.num_epochs
                end -= end % self.batch_size if self.drops_last else 0
        else:
            epoch, index = divmod(index, self._epoch_blocks)
            start = epoch * self.epoch_rows + index * self.block_rows
            end = (epoch + 1) * self.epoch_rows
        stop = start + self.block_rows if end is None else min(start + self.block_rows, end)
        base = self.first_epoch * self.epoch_rows
        return range(base + max(start, self._row_of(self.skipped)), base + stop)

    @property
    def _epoch_blocks(self) -> int:
        return -(-self.epoch_rows // self.block_rows)

    def _row_of(self, batch: int) -> int:
        epoch, batch = (0, batch) if self.joins_epochs else divmod(batch, self.epoch_batches)
        return epoch * self.epoch_rows + batch * self.batch_size

    def _block_of(self, batch: int) -> int:
        epoch, batch = (0, batch) if self.joins_epochs else divmod(batch, self.epoch_batches)
        return epoch * self._epoch_blocks + batch * self.batch_size // self.block_rows
