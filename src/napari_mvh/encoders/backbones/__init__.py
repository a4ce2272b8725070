"""Building an encoder's network, with one file for each library."""
