"""Published methods to measure ours against."""
