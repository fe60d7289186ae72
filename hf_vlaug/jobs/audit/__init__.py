"""The audit, as a command and as a function."""
