"""Read what models write: replies, verdicts, words and answers."""
