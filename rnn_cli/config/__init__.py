"""The settings: their schema, and how YAML files and overrides become a checked `Config`."""
