"""Training translation models: masking, distillation, averaging, and the callback's part."""
