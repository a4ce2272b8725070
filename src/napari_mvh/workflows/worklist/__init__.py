"""A folder of slides or results, as the window lists, analyses, reviews and hands it on. Loads no torch."""
