"""Checks, repair, backups and erasure."""
