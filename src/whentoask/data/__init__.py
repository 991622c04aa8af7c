"""Readers of users' files, benchmarks' files and predictions, and the records that they give."""
