"""Requests that Gemini rejects: their faults, the notes that explain them, and their mends."""
