"""Infer the types of a file's cells."""
