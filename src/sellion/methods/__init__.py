"""From a face to a template, and from two templates to a score."""
