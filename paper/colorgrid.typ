Ali et al. @ali2026 put vision-language models in the listener's seat of a reference game, with the
human descriptions that McDowell and Goodman @mcdowell2019 recorded. The listener sees three grids
of colours, which are far apart, close together or split between the two, and must find the one
that was described. One run measures a model's confidence, as its agreement with itself. Another
lets it ask. They report that requests have little to do with uncertainty, and that a person's
replies to them do not help.

We add a measure of that alignment, a random asker with the same rate, and a _literal listener_: a
small network that is trained on other games and asks when its probability is low. It is there to
show what aligned asking looks like, so the paper's claims about requests should fail for it.
