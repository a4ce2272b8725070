"""The workflow that adapts an encoder to a lab's slides."""
