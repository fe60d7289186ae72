"""What an attack needs from a model: outputs, embedding gradients and the blank token."""
