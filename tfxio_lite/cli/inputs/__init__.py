"""What the commands that read data share: their options, opening, and messages."""
