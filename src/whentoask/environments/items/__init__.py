"""Questions that have a context and a list of right answers, such as a user's own."""
