"""From a builder's examples to published splits."""
