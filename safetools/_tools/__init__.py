"""Reads a tool of any accepted shape into a `Declaration`."""
