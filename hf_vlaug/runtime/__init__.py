"""Running models: batches, precision, memory, loading, digests and the scheduler."""
