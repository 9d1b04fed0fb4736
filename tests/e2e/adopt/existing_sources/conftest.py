import pytest

from support import tiny_tensorflow
from support.adopter import Adopter


@pytest.fixture(scope="module")
def tensorflow(tmp_path_factory):
    return tiny_tensorflow.make(tmp_path_factory.mktemp("site"))


@pytest.fixture
def project(tmp_path, tensorflow):
    return Adopter(tmp_path, tensorflow)
