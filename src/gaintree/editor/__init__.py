"""Manual editing of a tree, in Python or in the browser, and refitting on new rows."""
