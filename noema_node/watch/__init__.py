"""Notice edits as they are saved. What they mean is decided by `model.plan`."""
