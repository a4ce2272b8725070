"""Running work on other threads and in workers, so that the window stays responsive."""
