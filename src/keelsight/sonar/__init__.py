"""Sonar geometry, the point map and recording formats."""
