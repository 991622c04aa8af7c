"""A data set of the user's own, in CSV or JSON."""
