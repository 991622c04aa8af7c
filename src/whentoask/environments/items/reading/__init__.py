"""From a data set as it was released to items in three splits."""
