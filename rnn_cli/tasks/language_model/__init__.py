"""A language model: it learns a text, writes more of it, and scores others."""
