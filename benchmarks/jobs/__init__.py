"""A job takes `Inputs` and `Settings`, and returns a `Contest`: the sides to check and time."""
