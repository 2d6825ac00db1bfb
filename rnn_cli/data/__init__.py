"""Labelled rows, what makes two of them the same, and how they are split."""
