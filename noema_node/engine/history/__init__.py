"""See what changed in a cortex, and take it back."""
