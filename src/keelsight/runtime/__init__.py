"""The model file and the one detector that runs it. No torch."""
