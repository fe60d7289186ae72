"""Checks that an edited text must pass."""
