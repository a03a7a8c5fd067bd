"""Vocabularies, and padded batches of token ids."""

from tfxio_lite.text.dataset import TextDataset
from tfxio_lite.text.vocabulary import Vocabulary

__all__ = ["TextDataset", "Vocabulary"]
