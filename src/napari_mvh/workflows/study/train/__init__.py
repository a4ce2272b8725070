"""Trains a slide model or a tissue map, and writes it with its report."""
