"""What is on disk: the SQLite log and index, the trace files, the manifest and the key."""
