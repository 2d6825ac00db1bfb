"""What another program needs to run a model."""
