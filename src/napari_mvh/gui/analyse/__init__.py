"""The Analyse panel's views of the open slide."""
