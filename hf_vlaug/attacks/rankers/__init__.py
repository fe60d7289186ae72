"""A ranker leads a hill-climb: it chooses which of a proposer's edits to try next."""
