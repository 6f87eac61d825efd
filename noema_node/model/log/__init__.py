"""Events, and the graph of versions that they form."""
