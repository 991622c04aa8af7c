"""From stored outcomes to metrics, verdicts, figures and the paper. Never imports torch."""
