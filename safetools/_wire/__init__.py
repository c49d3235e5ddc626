"""Plain JSON in, plain JSON out: where each API keeps declarations and calls. No I/O."""
