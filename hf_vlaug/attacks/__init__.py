"""The attacks, and the base class that holds them to one contract."""
