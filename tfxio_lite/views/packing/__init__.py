"""Documents of varying length, packed into dense rows."""
