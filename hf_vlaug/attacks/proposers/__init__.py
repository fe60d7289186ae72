"""A proposer says which edits could be made at a site. A search chooses among them."""
