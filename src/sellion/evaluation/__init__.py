"""Measures recognition on a labelled data set: protocols, error rates, score files and the report."""
