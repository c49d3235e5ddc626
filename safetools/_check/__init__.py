"""Checks declarations: converts case, renames, runs the rules and picks each schema's field."""
