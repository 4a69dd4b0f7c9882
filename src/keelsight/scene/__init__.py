"""Tracks, the ground plane, zones and events."""
