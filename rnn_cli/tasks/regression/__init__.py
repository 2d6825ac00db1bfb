"""Ratings and other numbers."""
