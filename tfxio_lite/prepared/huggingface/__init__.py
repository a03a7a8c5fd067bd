"""Hugging Face's repositories, `save_to_disk` folders and objects, read without its code."""
