"""Enrolled people, kept in SQLite or PostgreSQL and searched in memory. docs/gallery.md describes the format."""
