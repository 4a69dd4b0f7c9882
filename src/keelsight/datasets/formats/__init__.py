"""A module for each format. Its ``read`` fills in ``Labels`` from the files that it claims."""
