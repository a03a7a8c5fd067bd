"""A TFXIO for people: its rows as examples or a frame, and how it shows itself."""
