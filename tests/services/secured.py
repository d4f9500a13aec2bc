"""A broker with a listener for each kind of login and an authorizer, and what issues its tokens."""

import base64
import json
import ssl
import time
from urllib.parse import parse_qs, unquote_plus

import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.services import free_port
from tests.services.web_service import WebService

PASSWORD = "s3cret +/%=é"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}


class Certificates:
    def __init__(self, folder):
        authority = trustme.CA()
        self._server = authority.issue_cert("127.0.0.1")
        client = authority.issue_cert("client.test", common_name="watcher")
        locked_key = serialization.load_pem_private_key(
            client.private_key_pem.bytes(), None
        ).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(PASSWORD.encode()),
        )

        def write(name, content):
            (folder / name).write_bytes(content)
            return str(folder / name)

        self.ca = write("ca.pem", authority.cert_pem.bytes())
        self.other_ca = write("other-ca.pem", trustme.CA().cert_pem.bytes())
        self.cert = write("client.pem", client.cert_chain_pems[0].bytes())
        self.key = write("client.key", client.private_key_pem.bytes())
        self.locked_key = write("locked.key", locked_key)
        server_key = serialization.load_pem_private_key(
            self._server.private_key_pem.bytes(), None
        ).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,  # Java reads no other.
            serialization.NoEncryption(),
        )
        self.server = write("server.pem", server_key + self._server.cert_chain_pems[0].bytes())

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server)
        return context


def _base64url(raw):
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


class TokenEndpoint(WebService):
    """Issues signed JWTs for client credentials. The scope becomes the audience."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self._key = rsa.generate_private_key(65537, 2048)

    def key_set(self):
        modulus = _base64url(self._key.public_key().public_numbers().n.to_bytes(256))
        return {"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "e": "AQAB", "n": modulus}]}

    def answer(self, method, path, headers, body):
        login = base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        form = parse_qs(body.decode())
        if secret != PASSWORD or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client"}
        now_s = int(time.time())
        claims = {"sub": client, "aud": form.get("scope"), "iat": now_s, "exp": now_s + 3600}
        parts = ({"alg": "RS256", "kid": "1"}, claims)
        signed = ".".join(_base64url(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return 200, {"access_token": f"{signed}.{_base64url(signature)}", "expires_in": 3600}


def secured_settings(certificates, key_set_path):
    """For `Broker`. Those who do not log in may do anything; all others need ACLs."""
    security = "org.apache.kafka.common.security"
    password = PASSWORD.replace("é", r"\u00e9")
    plain = f'{security}.plain.PlainLoginModule required user_watcher="{password}";'
    scram = f"{security}.scram.ScramLoginModule required;"
    oauth = "listener.name.login.oauthbearer"
    return {
        "listeners": {name: (protocol, free_port()) for name, protocol in LISTENERS.items()},
        "java_options": [
            f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set_path.as_uri()}"
        ],
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.bare.plain.sasl.jaas.config": plain,
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",  # noqa: E501
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        f"{oauth}.sasl.jaas.config": (
            f"{security}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
        f"{oauth}.sasl.server.callback.handler.class": (
            f"{security}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "sasl.oauthbearer.jwks.endpoint.url": key_set_path.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        # Sessions end quickly, so that every test also logs in again.
        "connections.max.reauth.ms": 2000,
    }


def add_scram_user(topics, user):
    for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
        info = admin.ScramCredentialInfo(mechanism, 4096)
        change = admin.UserScramCredentialUpsertion(user, info, PASSWORD.encode())
        topics.admin.alter_user_scram_credentials([change])[user].result()


def allow(topics, user, operation, name, kind="TOPIC"):
    binding = admin.AclBinding(kind, name, "LITERAL", f"User:{user}", "*", operation, "ALLOW")
    topics.admin.create_acls([binding])[binding].result()
