"""Faces as meshes of one topology: registering scans, their measures, shapes and changes, and synthesis."""
