"""The figures: their style, and each kind of plot."""
