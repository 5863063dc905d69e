"""Utilities that do not depend on trees."""
