"""Pure functions and values: trace text, events, merges and the fold. No I/O."""
