"""One package for each study. None imports another."""
