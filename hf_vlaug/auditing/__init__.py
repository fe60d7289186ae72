"""The audit. Each file uses only those before it: options, sample, tests, figures, stored, gate, verdict, card, result
and audit. The last puts them together, and is the place to start reading.
"""
