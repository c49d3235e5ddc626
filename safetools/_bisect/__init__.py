"""The search for the declaration that makes a turn collapse."""
