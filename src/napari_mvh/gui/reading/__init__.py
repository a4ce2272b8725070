"""The parts of the window outside the panel: the tool bar, the overview, the legend and a second slide."""
