"""`hf-vlaug harden`: repair a model's tokenizer, tune the model through it, and check the result."""
