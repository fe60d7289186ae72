"""Attacks applied to datasets and data files."""
