"""The `noema` command."""
