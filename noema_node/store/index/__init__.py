"""The tables that reads use. All of them can be rebuilt from the event log."""
