"""Scans, cameras, file readers and data set listings."""
