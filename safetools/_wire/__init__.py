"""Where each API keeps declarations and calls. JSON in, JSON out, and no I/O."""
