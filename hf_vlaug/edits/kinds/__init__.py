"""One file a kind of edit. The name of the file is what `kinds=` takes."""
