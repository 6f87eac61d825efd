"""The parts of `surface.py`. They run under every version, so they use no internals."""
