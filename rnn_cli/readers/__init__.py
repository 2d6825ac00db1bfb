"""Files, folders and a caller's tables into `Examples`. `reading.py` is the way in."""
