"""The attacks: short recipes over the parts, held to one contract."""
