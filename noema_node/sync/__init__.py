"""Sync between nodes: the protocol, and the peers that carry it."""
