import pytest


@pytest.fixture(autouse=True)
def _default_to_the_shared_server(client, monkeypatch):
    monkeypatch.setenv("EDDY_ADDRESS", client.address)
