"""The `tfxio-lite` command."""
