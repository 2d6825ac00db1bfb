"""The linear paths beside the network. With few rows of a class they beat it."""
