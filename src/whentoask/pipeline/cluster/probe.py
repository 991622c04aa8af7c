"""Run on a compute node before a site's first run, with the folders and URLs that jobs will use."""

import os
import sys
import urllib.error
import urllib.request


def problem_with(place: str) -> str | None:
    if not place.startswith(("http://", "https://")):
        return None if os.access(place, os.W_OK) else f"A compute node cannot write to {place}."
    try:
        urllib.request.urlopen(place, timeout=15).close()
    except urllib.error.HTTPError:
        pass  # any answer will do
    except OSError:
        return (
            f"A compute node cannot reach {place}, which jobs with a GPU would call. Set "
            "HTTPS_PROXY, or give that role to a model with a `server`."
        )
    return None


if __name__ == "__main__":
    sys.exit("\n".join(filter(None, map(problem_with, sys.argv[1:]))) or None)
