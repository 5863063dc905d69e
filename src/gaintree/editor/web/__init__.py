"""The editor in a browser. The page draws what the server sends, and holds no tree logic."""
