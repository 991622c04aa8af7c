"""From outcomes to estimates, and from estimates to verdicts."""
