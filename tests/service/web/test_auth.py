"""Authentication, origin checks and request size limits of a running service."""

import socket

import pytest

import skerry as sk


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic {}", "Bearer {}x"])
def test_auth_requires_token_on_all_routes_except_health(service, header):
    paths = service.http.get("openapi.json").json()["paths"]
    routes = [(method, path) for path in paths.keys() - {"/health"} for method in paths[path]]
    headers = {"Authorization": header.format(service.token)}
    status_codes = [service.http.request(*route, headers=headers).status_code for route in routes]
    assert len(status_codes) > 10
    assert set(status_codes) == {401}


def test_auth_error_reaches_client_as_service_error(service):
    with pytest.raises(sk.ServiceError, match="rejected the token"):
        sk.Client(service.url, "wrong").runs()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_auth_rejects_cross_origin_request_with_valid_token(service, headers):
    for method in ("GET", "POST", "OPTIONS"):
        response = service.http.request(method, "api/runs", headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    same_origin = service.url.removesuffix("/")
    assert service.http.get("api/runs", headers={"Origin": same_origin}).status_code == 200


def test_size_limit_rejects_request_without_reading_body(service):
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        headers = f"Host: x\r\nAuthorization: Bearer {service.token}\r\nContent-Length: {10**9}"
        connection.sendall(f"POST /api/runs HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_size_limit_rejects_chunked_request(service):
    chunks = (b" " * 50_000 for _ in range(3))
    assert service.http.post("api/runs/x/resume", content=chunks).status_code == 413
