"""Read texts with spans. Each format becomes a table, whose spans `rows.py` parses."""
