"""Faces as meshes of one topology: registering a folder of scans, and synthesis."""
