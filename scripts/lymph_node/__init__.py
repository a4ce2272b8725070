"""What builds the `lymph-node` model."""
