"""Read a data set of questions, such as a user's own file, as items in three splits."""
