"""Analyses on disk, reports and plots."""
