"""The linear and tree models in an ensemble with the network. With few rows they beat it."""
