import pytest

from strandline.store import connection, lease, open_store


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 2)
    monkeypatch.setattr(lease, "TERM_SECONDS", 3.0)


@pytest.fixture
def bucket(s3):
    return open_store(f"{s3.url}/out")


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return open_store(str(tmp_path / "out"))
