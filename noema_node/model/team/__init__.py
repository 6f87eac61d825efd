"""Membership, and the signatures and encryption that it rests on."""
