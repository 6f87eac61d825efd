"""The SQLite database: the event log, and what this node knows of files and peers."""
