"""A class for each text, or any number of them."""
