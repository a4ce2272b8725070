"""The workflows that work on a labelled cohort. `inputs` serves the other packages, which do not import each other."""
