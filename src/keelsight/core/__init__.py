"""Boxes, detections, suppression, tile geometry and errors."""
