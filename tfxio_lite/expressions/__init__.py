"""SQL over rows, in an engine that can reach nothing else."""
