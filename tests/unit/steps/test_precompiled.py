"""Which header a compile falls back to, if the compiler rejects a source's own header."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from opbuild.engine.api import Completed
from opbuild.steps.ops.pch import precompiled
from opbuild.steps.ops.pch.header import PchRequest
from opbuild.steps.ops.pch.precompiled import Precompiled


@pytest.mark.parametrize(
    ("rejected", "expected"),
    [([], "own"), (["own"], "shared"), (["own", "shared"], None)],
)
def test_a_rejected_header_falls_back_to_that_of_a_clean_build(
    tmp_path, monkeypatch, rejected, expected
):
    setup = SimpleNamespace(is_clang=True)
    headers = {
        name: Precompiled(PchRequest(tmp_path / name, "", setup), []) for name in ("own", "shared")
    }
    monkeypatch.setattr(precompiled, "_own_header", Mock(return_value=headers["own"]))
    monkeypatch.setattr(precompiled, "_shared_header", Mock(return_value=headers["shared"]))
    offer = Mock(header=Mock(request=headers["shared"].request))

    def compile_with(flags):
        if any(flags == headers[name].flags for name in rejected):
            return Completed(1, "error: malformed or corrupted PCH file")
        return Completed(0, "")

    done, header = precompiled.compile_source(
        Mock(), Mock(), compile_with, is_edited=True, shared=offer
    )

    assert done.ok
    assert header == headers.get(expected)
