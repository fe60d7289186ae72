"""The grey-box attack: a trained generator writes each example in one decoding."""
