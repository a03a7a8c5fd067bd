"""Folders of images or audio: by class or with a metadata file, and with or without splits."""
