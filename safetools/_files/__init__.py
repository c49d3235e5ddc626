"""Reads tools and whole requests from files and folders."""
