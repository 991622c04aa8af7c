"""What the commands that look, check or tidy have to say."""
