"""Adapting an encoder to a lab's slides."""
