"""SIMMC 2.1: shoppers' ambiguous references, played as a game of questions."""
