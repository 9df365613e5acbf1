"""The recipes of the bundled dct models, for one CPU core. docs/models.md gives the commands."""
