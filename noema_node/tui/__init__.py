"""The terminal interface: a thin layer over the Python API."""
