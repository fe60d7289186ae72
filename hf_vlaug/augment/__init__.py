"""Sources of examples, applied to datasets."""
