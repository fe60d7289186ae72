"""Adversarial training inside a plain `Trainer`."""
