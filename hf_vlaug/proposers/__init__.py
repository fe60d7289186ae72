"""The kinds of edit: each offers words for a place."""
