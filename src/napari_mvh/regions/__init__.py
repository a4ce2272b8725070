"""ROI polygons, their measurements and their files."""
