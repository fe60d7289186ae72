"""VL-Attack and HotFlip."""
