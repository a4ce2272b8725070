"""The package's Python functions. Each runs a workflow to its end, and takes the command's flags as keywords."""
