"""A clarifier watches an agent serve a user, and may put a question to that user."""
