"""As in the real tree, a repository rule takes the wheel's name from the environment."""

def _python_repository(ctx):
    ctx.file("BUILD", "")
    ctx.file("py_version.bzl", "WHEEL_NAME = %r" % ctx.os.environ.get("WHEEL_NAME", "tensorflow"))

python_repository = repository_rule(_python_repository, environ = ["WHEEL_NAME"])
