"""What every reader works from: the `Format` contract, and reading its rows."""
