"""One module or package for each family of methods. None imports a benchmark."""
