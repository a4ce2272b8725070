"""The package's Python functions. Each runs a workflow to its end, and its keywords are named as the flags are."""
