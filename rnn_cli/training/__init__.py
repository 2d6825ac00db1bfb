"""A `Job` in, a fitted model out. Start reading at `train.py`."""
