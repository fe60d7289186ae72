"""The commands, one file each: its `HELP`, `add_flags` and `run`. `main` lists them, and the other files are shared.

Help and usage errors must not wait for torch or `datasets`, so a command imports those only as it runs.
"""
