"""The one pipeline, case -> rename -> lint, that every entry point uses."""
