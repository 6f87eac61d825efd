"""Choose what an agent should remember now, and fit it into a budget."""
