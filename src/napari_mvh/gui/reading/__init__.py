"""What lies around and over the slide: the tool bar, the overview, the legend and a second slide."""
