"""Finding the cells that an immunostain has marked, from their colours and their shapes."""
