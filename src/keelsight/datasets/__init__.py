"""Labelled data: reading, checking, splitting and converting."""
