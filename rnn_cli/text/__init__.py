"""Texts into tokens, and tokens into ids."""
