"""The vectors that an embedding table starts from."""
