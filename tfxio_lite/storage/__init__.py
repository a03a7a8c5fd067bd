"""Where datasets lie: filesystems, stored documents, and which files make a dataset."""
