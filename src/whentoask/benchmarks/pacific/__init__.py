"""PACIFIC: dialogues about financial reports, in which one query in five is ambiguous."""
