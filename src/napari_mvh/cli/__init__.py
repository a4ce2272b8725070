"""The command line. It only parses arguments and prints, and leaves the work to the workflows."""
