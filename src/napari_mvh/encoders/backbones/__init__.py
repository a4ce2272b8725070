"""Building a network, one file for each library."""
