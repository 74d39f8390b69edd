"""Record loops and branches whose trips or conditions are known only as the program runs."""
