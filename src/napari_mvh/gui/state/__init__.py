"""What the Analyse panel knows of the open slide."""
