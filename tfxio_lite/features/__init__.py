"""What a column means, and how it is decoded."""
