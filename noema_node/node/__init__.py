"""The running node: its HTTP routes and its background jobs."""
