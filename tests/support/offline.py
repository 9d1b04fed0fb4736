"""For tests of --offline. The network is a server on loopback, and is cut by stopping that."""

from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler

from support import servers


@contextmanager
def network(project, release, *, has_dates=False):
    """Serve a release's wheels as an index, from the folder `served` beside the project."""
    served = project.root.parent / "served"
    for wheel in release.wheelhouse.glob("*.whl"):
        folder = served / "simple" / wheel.name.partition("-")[0].lower().replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / wheel.name).symlink_to(wheel)
    handler_type = servers.DatedIndex if has_dates else SimpleHTTPRequestHandler
    with servers.http(served, handler_type) as address:
        project.env = {name: value for name, value in project.env.items() if "PIP_" not in name}
        project.env |= {
            "BAZELISK_BASE_URL": address,
            "PIP_COMPILE": "0",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{address}/simple",
            "PIP_NO_CACHE_DIR": "1",
            "no_proxy": "127.0.0.1",
        }
        yield served, address


def missing(project, command="all"):
    """Return what a run with --offline says that it lacks."""
    finding = project.opbuild(command, "--offline", status=1).finding("download-failed")
    assert "opbuild fetch" in finding
    return finding
