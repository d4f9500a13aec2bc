"""Exits with 0 if the daemon is healthy. Only its config knows whether it speaks TLS."""

import http.client
import os
import ssl
import sys

TIMEOUT_S = 5

host, _, port = os.environ["RECALLWATCH_WEB__LISTEN"].rpartition(":")
address = f"{host if host not in ('0.0.0.0', '[::]') else 'localhost'}:{port}"
# The certificate is for the name that others use, and nothing secret is sent.
any_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
any_certificate.check_hostname, any_certificate.verify_mode = False, ssl.CERT_NONE

for connection in (
    http.client.HTTPConnection(address, timeout=TIMEOUT_S),
    http.client.HTTPSConnection(address, timeout=TIMEOUT_S, context=any_certificate),
):
    try:
        connection.request("GET", "/-/healthy")
        response = connection.getresponse()
    except (OSError, http.client.HTTPException):
        continue
    print(response.read().decode(), end="")
    sys.exit(int(response.status != 200))
sys.exit(f"nothing answers on {address}")
