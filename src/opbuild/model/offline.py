"""What --offline says of a thing that it lacks."""

from opbuild.model.findings import Code, Finding

FETCH_FIRST = "Run `opbuild fetch` where there is a network."


def not_fetched(what: str) -> Finding:
    message = f"--offline was given, and {what} has not been fetched."
    return Finding(Code.DOWNLOAD_FAILED, message, FETCH_FIRST)
