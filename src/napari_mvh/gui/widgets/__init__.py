"""Widgets that several panels or views share."""
