"""One adapter a program."""
