"""The Analyse panel's state: the open slide and the open folder."""
