"""Settings, keys, and the user's list of cortexes."""
