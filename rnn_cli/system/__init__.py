"""Plumbing that knows nothing of texts or models: files, threads and onnxruntime."""
