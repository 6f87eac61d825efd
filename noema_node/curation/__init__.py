"""Decide what stays in memory."""
