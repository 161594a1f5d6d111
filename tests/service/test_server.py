"""`skerry serve`: its socket, its file permissions, TLS, and conformance to its OpenAPI schema."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import skerry as sk
from skerry.service.data_directory import DataDirectory


def test_server_listens_only_on_loopback(service):
    connections = psutil.Process(service.process.pid).net_connections()
    listeners = [connection for connection in connections if connection.status == "LISTEN"]
    assert [listener.laddr.ip for listener in listeners] == ["127.0.0.1"]


def test_server_exposes_token_only_to_owner(service):
    for name in ("token", "link", "runs"):
        assert (service.directory / name).stat().st_mode & 0o077 == 0
    assert service.token not in service.log_path.read_text()
    assert DataDirectory(service.directory).read_link() == service.link


def test_server_supports_tls(start_service, tmp_path, monkeypatch):
    certificate_path, key_path = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", key_path, "-out", certificate_path]
    subprocess.run(command, check=True, capture_output=True)
    flags = ["--certificate", certificate_path, "--key", key_path, "--address", "127.0.0.1:1"]
    with start_service(tmp_path / "skerry", *flags) as service:
        with pytest.raises(sk.ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
            service.client.runs()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        assert service.url.startswith("https")
        assert sk.Client(service.link).runs() == []
    assert service.process.returncode == 0
    assert DataDirectory(service.directory).read_link() is None


def test_server_responses_match_openapi_schema(service, write_project, tmp_path):
    run = service.client.submit(write_project())
    run.wait()
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\ninclude-method = "GET"\nparameters = {{ id = "{run.id}" }}\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}openapi.json"]
    command += ["--header", f"Authorization: Bearer {service.token}", "--seed", "1"]
    command += ["--max-examples", "10", "--generation-database", "none"]
    command += ["--exclude-checks", "positive_data_acceptance"]  # it cannot generate a zip file
    # Each export starts a process. Of the analysis routes, "rows" has all kinds of parameters.
    command += ["--exclude-path-regex", "evaluations|analysis/(?!rows)"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert service.http.get("health").is_success
