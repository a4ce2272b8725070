"""Scripts that rebuild what the repository ships. Run each as `python -m scripts.NAME`."""
