"""Compare two texts line by line."""

import difflib


def diff_text(before: str, after: str) -> str:
    """Every line, behind "- ", "+ " or two spaces. Empty if the texts are equal."""
    if before == after:
        return ""
    old, new = before.splitlines(), after.splitlines()
    lines = []
    for kind, i, end, j, stop in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += [("  " if kind == "equal" else "- ") + line for line in old[i:end]]
        lines += ["+ " + line for line in new[j:stop] if kind != "equal"]
    return "\n".join(line.rstrip() for line in lines)
