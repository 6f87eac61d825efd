"""Access to a bucket, and this node's record of what it holds."""
