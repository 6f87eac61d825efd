"""The programs that start Noema: agent hosts and the system's service manager."""
