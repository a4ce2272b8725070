"""Analysing one slide, and answering questions about the analysis."""
