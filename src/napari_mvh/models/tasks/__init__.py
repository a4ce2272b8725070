"""What a model predicts, one file for each kind. Loads no torch."""
