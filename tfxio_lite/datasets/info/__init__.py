"""What is known of a built dataset without reading its rows."""
