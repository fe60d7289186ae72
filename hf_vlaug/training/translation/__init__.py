"""Training translation models: masking, distillation and averaging."""
