"""The learned arrays, their file format and the shipped model."""
