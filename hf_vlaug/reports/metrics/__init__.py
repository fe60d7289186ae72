"""The papers' metrics, as `evaluate` modules that are not fetched from the Hub."""
