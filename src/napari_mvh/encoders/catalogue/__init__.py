"""The encoders known by name, and their recipes. Loads no torch."""
