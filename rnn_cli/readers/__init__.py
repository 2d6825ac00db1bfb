"""Read files, folders and in-memory tables into `Examples`. Start at `reading.py`."""
