"""`GuardedClient` and `install`, which put the guard into the SDK."""
