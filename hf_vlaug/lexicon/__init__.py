"""What a vocabulary knows about words."""
