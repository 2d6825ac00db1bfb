"""Texts in, predictions out, on onnxruntime; and what is worked out from predictions."""
