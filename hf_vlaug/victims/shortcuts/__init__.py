"""Savings that rest on the insides of BERT-style encoders."""
