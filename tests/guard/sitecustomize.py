"""Refuses every connection and name look-up that would leave this machine."""

import sys

LOOPBACK = {None, "", "localhost", "127.0.0.1", "::1"}


def refuse_foreign_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        raise PermissionError(f"tests reach loopback only, not {host!r}")


sys.addaudithook(refuse_foreign_hosts)
