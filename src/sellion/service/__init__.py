"""The HTTP service and its web page: each route parses, calls the library and formats."""
