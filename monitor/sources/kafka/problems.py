"""Says what a Kafka client's error means, and how to mend it."""

import re

from kafka import errors

from monitor.config.kafka import KafkaConfig


class LoginError(errors.KafkaError):  # type: ignore[misc]
    """What a login needs cannot be had. Its one argument says why."""


def is_refusal(error: BaseException) -> bool:
    """Whether a login failed in a way that trying again at once would not mend."""
    return "CERTIFICATE_VERIFY_FAILED" in str(error) or isinstance(
        error,
        LoginError
        | errors.SaslAuthenticationFailedError
        | errors.UnsupportedSaslMechanismError
        | errors.IllegalSaslStateError,
    )


def explain_error(error: BaseException, config: KafkaConfig) -> str:
    """For a KafkaError or an OSError from a client in `clients`. It holds no secret."""
    name, text = type(error).__name__, str(error)
    match error:
        case LoginError():
            return str(error.args[0])
        case errors.SaslAuthenticationFailedError():
            return f"the login was refused ({name}); check the credentials in kafka.sasl"
        case errors.UnsupportedSaslMechanismError():
            return f"the listener does not offer this mechanism ({name}); mend kafka.sasl.mechanism"
        case errors.IllegalSaslStateError():
            return f"the listener takes no SASL login ({name}); remove kafka.sasl, or mend the port"
        case errors.TopicAuthorizationFailedError():
            return f"access to {_named('topic', error)} is denied ({name}); grant Read on it"
        case errors.GroupAuthorizationFailedError():
            return f"access to {_named('group', error)} is denied ({name}); grant Read on it"
        case errors.AuthorizationError():
            return f"access is denied ({name}); check the ACLs"
    # kafka-python keeps only the text of the errors beneath it.
    if found := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", text):
        if "mismatch" in found[1]:
            return f"the broker's certificate is for another host ({found[1]}); use a name it has"
        return f"the broker's certificate is not trusted ({found[1]}); check kafka.tls.ca_path"
    if found := re.search(r"ALERT_(\w*CERTIFICATE\w*|UNKNOWN_CA|HANDSHAKE_FAILURE)", text):
        return f"the broker refused the TLS client ({found[0]}); check kafka.tls.cert_path"
    if "Handshake failed" in text:
        return "the TLS handshake failed; if the listener has no TLS, set kafka.tls to false"
    if isinstance(error, errors.InvalidReceiveError) and not config.tls:
        return "the reply is not plain Kafka; if the listener has TLS, set kafka.tls"
    if re.search("socket disconnected|reset by peer|Broken pipe|EOF occurred", text):
        return (
            "the broker hung up; unless it is restarting, check that its listener is "
            f"{config.security_protocol}, as kafka.tls and kafka.sasl imply"
        )
    if "DNS" in text:
        return "a broker's host name is not known (DNS)"
    if "ECONNREFUSED" in text:
        return "the connection was refused"
    return f"no answer came in time ({name})" if re.search("(?i)timed? ?out", text) else name


def _named(kind: str, error: BaseException) -> str:
    names = error.args[0] if error.args else None
    return f'{kind} "{min(names)}"' if isinstance(names, set) else f"a {kind}"
