"""One package for each study. None imports another: what several need is in `common`."""
