"""The audit. Each file uses only those before it: options, sample, deployed, figures, row_tests, baseline, comparison,
gate, wording, advice, card, result and audit. The last puts them together, and is the place to start reading.
"""
