"""The programs that run agents: their settings and their hooks."""
