"""Showing a model: `pictures` draws with Matplotlib, and `page` writes the HTML report."""
