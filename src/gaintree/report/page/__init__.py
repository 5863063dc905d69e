"""The report: one HTML file that needs no network. Its markup, style and script are in assets/."""
