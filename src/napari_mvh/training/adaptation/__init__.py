"""Continues an encoder's self-supervised training on a lab's own tiles."""
