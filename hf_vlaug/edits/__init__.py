"""Edits that keep the label by construction: their kinds, their word lists, and how they are drawn."""
