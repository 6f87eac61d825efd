"""The write path, its gate, and the public Python API."""
