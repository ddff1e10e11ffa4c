"""What all downloads share: where they are kept, and why one failed."""

import ssl
import tempfile
from pathlib import Path

from pathrec import _files


def download_folder(name: str) -> Path:
    """In the user's cache. Where that cannot be written, as in many containers, in the home."""
    cached, own = _files.downloads() / name, _files.home() / "downloads" / name
    try:
        if not cached.exists():
            tempfile.TemporaryFile(dir=next(folder for folder in cached.parents if folder.exists())).close()
    except OSError:
        return own
    return cached


def status_cause(status: int) -> str:
    """What an HTTP status means for a download, and the cure."""
    if status in (401, 403, 407):
        return f"access was refused (HTTP {status}). Check the credentials, and any proxy"
    if status in (404, 410):
        return f"it was not found (HTTP {status})"
    if status == 429:
        return "the server has had too many requests (HTTP 429). Try again later"
    if status >= 500:
        return f"the server is failing or unavailable (HTTP {status}). Try again later"
    return f"the server answered with HTTP {status}"


def failure_cause(error: BaseException) -> str | None:
    """The cause and cure of a failure on the network, which HTTP libraries wrap in several errors of their own."""
    cause: BaseException | None = error
    found = None
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _certificate_cause(str(getattr(cause, "verify_message", cause)))
        if status := getattr(getattr(cause, "response", None), "status_code", None) or getattr(cause, "status", None):
            return status_cause(status)
        if isinstance(cause, OSError) and (cause.errno or isinstance(cause, ConnectionError | TimeoutError)):
            found = f"{cause.strerror or cause}. Check the connection"
        cause = cause.__cause__ or cause.__context__
    return found


def _certificate_cause(reason: str) -> str:
    if "expired" in reason or "not yet valid" in reason:
        return f"the server's {reason}. If this machine's clock is right, only the server's owner can mend that"
    return (
        f"the server's certificate is not trusted ({reason}). "
        "Behind a proxy, name its certificate in SSL_CERT_FILE and REQUESTS_CA_BUNDLE"
    )
