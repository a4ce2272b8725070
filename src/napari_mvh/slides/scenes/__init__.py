"""From the images in a file to one slide: its scenes side by side, each in its sharpest plane."""
