import pytest

from tests.awkward.inputs import CASES
from tests.encoders.remembering import remember_features


@pytest.fixture
def case(data, tmp_path, monkeypatch):
    """Write a case's files, and work in their folder."""
    remember_features(monkeypatch)

    def write(name):
        CASES[name](tmp_path)
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return write
