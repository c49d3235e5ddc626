"""Requests that Gemini refuses: their faults, the notes that explain them, and their mends."""
