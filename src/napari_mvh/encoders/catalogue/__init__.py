"""The catalogue of the encoders that are known by name. It imports no torch."""
