"""Explanations of a model's answer: Grad-CAM and the Poincaré disc."""
