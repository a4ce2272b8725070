"""The panels that train a model and adapt an encoder."""
