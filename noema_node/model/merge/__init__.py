"""Merge concurrent versions of a trace, or describe their divergence."""
