"""Ways to choose among the edits on offer."""
