"""The write path and its gate, and the reads."""
