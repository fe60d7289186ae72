"""What counts as a success, for each task."""
