"""Ways to turn a bag into a slide vector, one file each."""
