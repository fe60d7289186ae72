"""The `hf-vlaug` command."""
