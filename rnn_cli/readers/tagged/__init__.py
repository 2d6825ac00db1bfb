"""Texts with spans. Every format becomes a table, and `table.py` reads the spans in its cells."""
