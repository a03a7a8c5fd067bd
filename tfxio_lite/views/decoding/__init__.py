"""Images and audio as pixels and samples, made only for the rows that are read."""
