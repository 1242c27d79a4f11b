"""Where a token may go without TLS. Nothing here connects."""

import pytest

from eddy._client.credentials import Credentials


@pytest.mark.parametrize("address", ["127.0.0.1:1", "localhost:1", "[::1]:1", "dns:///localhost:1", "unix:/a/socket"])
def test_a_token_may_go_to_this_machine_in_the_clear(address):
    credentials = Credentials.checked(address, "sesame", tls=False, allow_plaintext=False)
    assert credentials.metadata == (("authorization", "Bearer sesame"),)
    assert "sesame" not in repr(credentials)


@pytest.mark.parametrize("address", ["eddy.invalid:1", "192.0.2.1:1", "localhost.invalid:1", "eddy.invalid"])
def test_a_token_goes_to_another_machine_only_with_tls_or_leave(address):
    with pytest.raises(ValueError, match="in the clear"):
        Credentials.checked(address, "sesame", tls=False, allow_plaintext=False)
    assert Credentials.checked(address, "sesame", tls=False, allow_plaintext=True).channel is None
    assert Credentials.checked(address, "sesame", tls=True, allow_plaintext=False).channel is not None
