"""A tokenizer that reads disguised and misspelt words as what they stand for, by rules inside `tokenizer.json`."""
