"""TextFooler, BERT-Attack and TYC."""
