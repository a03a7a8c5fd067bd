"""Examples' cells gathered into columns, and specs inferred from them."""
