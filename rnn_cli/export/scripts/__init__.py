"""The scripts that an export carries as `predict.py`. There they import nothing of ours."""
