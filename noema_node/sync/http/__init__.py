"""Sync with a node over HTTP."""
