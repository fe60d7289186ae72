"""Every reach into a library's private parts, one file a library. A test notices when one changes."""
