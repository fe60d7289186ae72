"""Cards, saved attacks, and pushing to the Hub."""
