"""The Analyse panel's views of a folder's slides and cases."""
