"""Fits a model. `preparation` comes first and needs no TensorFlow; `fitting` loads it."""
