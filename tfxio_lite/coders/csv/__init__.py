"""CSV records as tfx-bsl's list columns."""
