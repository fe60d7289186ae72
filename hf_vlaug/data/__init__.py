"""Reading and writing tables, and finding their columns and labels."""
