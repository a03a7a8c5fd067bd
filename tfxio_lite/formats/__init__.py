"""File formats behind one contract: a schema, fragments, and a way to read one."""
