"""The search for better settings. `search` leads it; an executor runs each `trial`."""
