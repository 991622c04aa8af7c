"""The colour-grid game: a listener picks the grid that a speaker describes, or asks."""
