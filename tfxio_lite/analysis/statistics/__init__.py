"""Statistics that are gathered batch by batch, here or on workers."""
