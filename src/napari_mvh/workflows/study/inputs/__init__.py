"""Reads and checks what a study is given: its settings, table, feature files and annotations."""
