"""Whole jobs, joined once for the command line, the server and Python."""
