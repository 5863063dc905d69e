"""Checking a tree on other rows: its segments, how well it ranks, and how far the rows drift."""
