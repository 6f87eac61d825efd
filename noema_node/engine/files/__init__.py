"""Keep the files and the log in step, in both directions."""
