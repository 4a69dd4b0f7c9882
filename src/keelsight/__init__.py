"""Find objects at sea."""
