"""From the files, folders and lists that a user names to the slides to work on."""
