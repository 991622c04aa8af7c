"""Colour grids: a listener picks the one of three grids that a person has described."""
