"""Hands a cohort to other code, as embeddings or as a torch dataset."""
