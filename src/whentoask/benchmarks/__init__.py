"""One folder for each benchmark, with its data, environment, reward, metrics and own methods."""
