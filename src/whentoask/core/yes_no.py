"""How people and models write a label."""

YES, NO = {"yes", "y", "true", "1", "1.0"}, {"no", "n", "false", "0", "0.0"}


def yes_or_no(cell: str) -> bool | None:
    return True if cell.lower() in YES else False if cell.lower() in NO else None
