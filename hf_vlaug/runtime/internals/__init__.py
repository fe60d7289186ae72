"""Every reach into a library's private parts, one file a library. tests/internals notices when one changes."""
