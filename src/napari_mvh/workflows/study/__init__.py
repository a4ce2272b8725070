"""Training, comparing and evaluating on a cohort."""
