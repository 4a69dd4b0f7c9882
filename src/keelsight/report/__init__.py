"""Drawing, charts and HTML."""
