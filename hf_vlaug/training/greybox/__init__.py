"""Training a grey-box generator, and hardening a classifier with it."""
