"""What an attack needs from a model: margins, embedding gradients and the blank token."""
