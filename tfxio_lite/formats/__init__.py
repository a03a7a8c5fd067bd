"""File formats, each an implementation of `sources.contract.Format`."""
