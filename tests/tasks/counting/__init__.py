"""The smallest whole task: how often a text says "hey"."""
