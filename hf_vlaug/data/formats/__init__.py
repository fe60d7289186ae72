"""One file for each format of table. `grid.py` has what CSV files and sheets share."""
