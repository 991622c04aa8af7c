"""Models that run in this process, with prefix sharing. Everything but `tree` needs torch."""
