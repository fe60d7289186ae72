"""The release number. Cached `datasets.map` results are keyed by it, so raise it when results change."""

__version__ = "0.4.0"
