"""One row under attack: its limits, and what a search may ask about it."""
