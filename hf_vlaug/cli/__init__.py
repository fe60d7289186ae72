"""The flags of the `hf-vlaug` command."""
