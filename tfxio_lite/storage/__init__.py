"""Datasets on disk: filesystems, shards, the manifest, commits and verification."""
