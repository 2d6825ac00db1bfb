"""Texts in, probabilities out, on onnxruntime; and what is computed from those probabilities."""
