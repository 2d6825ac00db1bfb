"""The run folder. `docs/runs.md` describes its format."""
