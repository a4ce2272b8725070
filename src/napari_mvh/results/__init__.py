"""What a model and a person made of a slide or a cohort."""
