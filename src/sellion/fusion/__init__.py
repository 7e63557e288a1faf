"""Follows a head through depth frames, and fuses them into one surface."""
