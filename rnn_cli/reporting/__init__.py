"""A run's HTML report, and runs side by side."""
