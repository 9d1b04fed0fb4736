"""The processes of a check. A parent process chooses the calls, and a forked worker runs them."""
