"""Many slides at once, resumably."""
