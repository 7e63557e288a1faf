"""A reader per format. Each raises ScanError with a cause and a remedy, and `read` adds the file's name."""
