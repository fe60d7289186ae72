"""What an audit found: its figures, its gate, and the ways of showing them."""
