"""Pretrained models from Hugging Face, read as data: no pickle is opened and no code is run."""
