"""τ-bench: an agent serves a user with tools, and a clarifier may put questions for it."""
