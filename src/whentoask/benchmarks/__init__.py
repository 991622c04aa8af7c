"""One package for each benchmark. None imports a method."""
