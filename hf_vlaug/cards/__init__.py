"""Model and dataset cards, and pushing a folder to the Hub with one."""
