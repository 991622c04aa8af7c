"""Benchmarks that are plain lists of questions with their answers, such as a user's own file."""
