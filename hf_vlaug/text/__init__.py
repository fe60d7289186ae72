"""Words, spans and edits on plain strings."""
