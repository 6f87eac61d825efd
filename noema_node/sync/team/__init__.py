"""Inviting, joining, revoking and changing keys."""
