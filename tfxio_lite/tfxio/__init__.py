"""The TFXIO classes and `open_dataset`."""
