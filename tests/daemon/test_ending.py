"""How the service ends when the machine fails it."""

import errno

import pytest


def test_an_error_of_the_system_ends_the_service_so_that_systemd_starts_it_again(machine, monkeypatch):
    """Status 2 means bad input, after which the unit stays down. An exit with a message has status 1."""

    def fail(*_):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    machine.start()
    service, machine.service = machine.service, None
    monkeypatch.setattr(machine.host, "wait", fail)
    with pytest.raises(SystemExit, match="Cannot allocate memory"):
        service.run()
