"""From a scan to a face."""
