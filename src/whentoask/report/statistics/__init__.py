"""From outcomes to estimates, and from estimates to verdicts.

`verdicts.verdict` is the rule for a verdict, and `claims` applies it to each claim of a study.
`outcome_table` estimates the metrics, and `summary` writes metrics.csv and claims.csv.
"""
