"""Views into a model that are not its answer."""
