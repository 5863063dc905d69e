"""Sphinx settings. `make docs` builds the manual and the API reference into `site/`."""

import gaintree

project = "gaintree"
release = gaintree.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings give the types, with shapes
numpydoc_show_class_members = False
autodoc_default_options = {"exclude-members": "get_metadata_routing"}


def skip_metadata_setter(app, kind, name, member, skip, options):
    """Leave out the `set_*_request` methods, which scikit-learn generates and documents."""
    return name.endswith("_request") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_metadata_setter)
