"""Looking at a dataset: a table of examples, a grid of images, and its speed."""
