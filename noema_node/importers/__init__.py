"""One module for each outside format. All of them yield drafts, and none calls a model."""
