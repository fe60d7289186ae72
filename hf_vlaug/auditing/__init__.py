"""The audit. Each file uses only those before it: options, sample, row_tests, figures, baseline, gate, wording, card,
result and audit. The last puts them together, and is the place to start reading.
"""
