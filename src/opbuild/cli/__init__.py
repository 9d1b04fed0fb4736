"""Commands and reporters: the only place that prints or exits."""
