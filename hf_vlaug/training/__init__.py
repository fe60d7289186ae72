"""Training with adversarial examples, and training the models that write them."""
