"""Texts with spans. Every format becomes a table, and `rows.py` reads the spans in its cells."""
