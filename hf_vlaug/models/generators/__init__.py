"""Generators that write an adversarial example in one decoding."""
