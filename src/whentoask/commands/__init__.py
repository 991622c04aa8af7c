"""What the commands that only look, or only tidy, have to say."""
