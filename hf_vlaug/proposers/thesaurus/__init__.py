"""Synonyms: found by models, or given by the user."""
