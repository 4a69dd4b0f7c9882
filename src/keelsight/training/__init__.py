"""One training loop, augmentation, export and quantisation."""
