"""From the rows of a block to its batches: cut, transformed, padded and labelled."""
