"""VL-Attack and HotFlip against translation models."""
