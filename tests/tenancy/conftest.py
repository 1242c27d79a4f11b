import pytest
from tests.tenancy.shared_server import SharedServer, roster, tenant_entry


@pytest.fixture
def start(tmp_path):
    """Starts servers in one folder. Each must still be sound at the end of the test, and exit cleanly."""
    servers = []

    def start_one(text, *flags, **options):
        servers.append(SharedServer(tmp_path, text, "--threads=2", *flags, **options))
        return servers[-1]

    yield start_one
    for server in servers:
        server.stop()


@pytest.fixture
def three_tenants():
    return roster(*map(tenant_entry, ["ann", "bob", "cy"]))


@pytest.fixture
def server(start, three_tenants):
    return start(three_tenants)
