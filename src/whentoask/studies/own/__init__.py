"""The studies' methods on a data set of the user's own."""
