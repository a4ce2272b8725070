"""Making one slide from the images in a file: its scenes lie side by side, each in its sharpest focal plane."""
