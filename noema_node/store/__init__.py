"""Everything that is kept on disk. No other package knows SQL."""
