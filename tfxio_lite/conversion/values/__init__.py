"""Values as people think of them: a scalar is a scalar, a matrix is nested, and text is `str`."""
