"""The networks. Importing the table is cheap; building a network needs torch."""
