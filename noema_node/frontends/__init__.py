"""What people and agents use. Each calls `noema_node.api` and nothing below it."""
