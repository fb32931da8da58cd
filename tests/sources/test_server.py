import gzip
import json
import time
from urllib.parse import parse_qsl

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from chartseal.errors import InputError, UnfinishedError
from chartseal.sources.server import session
from tests.sources.fhir_server import Answer, Server
from tests.sources.reading import read

TOKEN = "made-up-token-4471"
PATIENTS = [{"resourceType": "Patient", "id": f"p{n}", "name": [{"family": f"Quillfeather{n}"}]} for n in range(6)]
LINES = "".join(json.dumps(each) + "\n" for each in PATIENTS).encode()
EVERYONE = [each["id"] for each in PATIENTS]
FAILURE = {
    "resourceType": "OperationOutcome",
    "issue": [{"severity": "error", "code": "timeout", "diagnostics": "Quillfeather0"}],
}
WARNING = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": "informational"}]}


def serving():
    made = Server()
    yield made
    made.close()


server = pytest.fixture(serving, name="server")
other = pytest.fixture(serving, name="other")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(session, "pause", asked.append)
    monkeypatch.setenv("CHARTSEAL_FHIR_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return asked


def ids(result):
    return sorted(chart.patient.key.removeprefix("Patient/") for chart in result.charts)


def tokens(requests):
    return {request.headers.get("authorization") for request in requests}


def manifest(*urls, token=True, **more):
    output = [{"type": "Patient", "url": url} for url in urls]
    return Answer({"transactionTime": "2021-03-14T00:00:00Z", "requiresAccessToken": token, "output": output, **more})


def exporting(server, *file_answers, status=None):
    server.on("/fhir/$export", Answer(status=202, headers={"Content-Location": f"{server.url}/status"}))
    server.on("/status", *(status or [manifest(f"{server.url}/file")]))
    server.on("/file", *(file_answers or [Answer(LINES)]))
    return f"{server.url}/fhir/$export"


def page(resources, next_link=None, **more):
    links = [{"relation": "next", "url": next_link}] if next_link else []
    entries = [{"resource": each} for each in resources]
    return Answer({"resourceType": "Bundle", "type": "searchset", "link": links, "entry": entries, **more})


def ranged(content, **headers):
    def answer(request):
        start = int(request.headers["range"].removeprefix("bytes=").rstrip("-"))
        span = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return Answer(content[start:], 206, {"Content-Range": span, "ETag": request.headers["if-range"], **headers})

    return answer


def test_an_export_is_started_awaited_downloaded_and_closed(server, waits):
    date = {"Date": "Sun, 14 Mar 2021 09:30:00 GMT", "Retry-After": "Sun, 14 Mar 2021 09:30:40 GMT"}
    polls = [Answer(status=202, headers={"Retry-After": 7}), Answer(status=202, headers=date), Answer(status=202)]
    busy = [Answer(status=429, headers={"Retry-After": 11}), Answer(b"<html>", 502), Answer(LINES)]
    assert ids(read(exporting(server, *busy, status=[*polls, manifest("/file")]))) == EVERYONE
    assert waits == [7, 40, 4, 11, 2]
    assert server.requests[0].headers["prefer"] == "respond-async"
    assert (server.requests[-1].method, server.requests[-1].target) == ("DELETE", "/status")
    assert tokens(server.requests) == {f"Bearer {TOKEN}"}


def test_a_manifest_in_pages_with_deletions(server):
    deletion = {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": "Patient/p0"}}]}
    server.on("/deleted", Answer(deletion))
    server.on("/more", manifest("/file", deleted=[{"type": "Bundle", "url": "/deleted"}]))
    url = exporting(server, status=[manifest(link=[{"relation": "next", "url": "/more"}])])
    assert ids(read(url)) == EVERYONE[1:]


@pytest.mark.parametrize("required", [True, False])
def test_files_get_the_token_only_if_the_manifest_asks(server, other, required):
    other.on("/file", Answer(LINES))
    assert ids(read(exporting(server, status=[manifest(f"{other.url}/file?sig=a%2Fb", token=required)]))) == EVERYONE
    assert tokens(other.requests) == {f"Bearer {TOKEN}" if required else None}


def test_the_token_does_not_follow_a_redirect_to_another_origin_or_come_back(server, other):
    other.on("/blob", Answer(status=302, headers={"Location": f"{server.url}/back"}))
    server.on("/back", Answer(LINES))
    assert ids(read(exporting(server, Answer(status=307, headers={"Location": f"{other.url}/blob"})))) == EVERYONE
    assert tokens(other.requests + server.asked("/back")) == {None}


@pytest.mark.parametrize("compressed", [False, True])
def test_a_broken_download_goes_on_from_its_last_byte(server, compressed):
    content, headers = (gzip.compress(LINES), {"Content-Encoding": "gzip"}) if compressed else (LINES, {})
    url = exporting(server, Answer(content, headers={"ETag": '"1"', **headers}, cut=50), ranged(content, **headers))
    assert ids(read(url)) == EVERYONE
    assert [request.headers.get("range") for request in server.asked("/file")] == [None, "bytes=50-"]


@pytest.mark.parametrize(
    ("tag", "second"),
    [
        ('W/"1"', Answer(LINES)),
        ('"1"', Answer(LINES, headers={"ETag": '"2"'})),
        ('"1"', Answer(LINES[9:], 206, {"ETag": '"1"', "Content-Range": f"bytes 9-{len(LINES) - 1}/{len(LINES)}"})),
        ('"1"', Answer(status=416)),
    ],
)
def test_a_download_that_cannot_be_joined_starts_again(server, tag, second):
    result = read(exporting(server, Answer(b"x" * 99, headers={"ETag": tag}, cut=50), second, Answer(LINES)))
    assert ids(result) == EVERYONE and not result.reasons


def test_a_file_shorter_than_the_manifest_says_is_fetched_again(server):
    counted = manifest(output=[{"type": "Patient", "url": "/file", "count": 6}])
    assert ids(read(exporting(server, Answer(PATIENTS[0]), Answer(LINES), status=[counted]))) == EVERYONE


def test_running_again_resumes_and_keeps_no_secret(server, workspace):
    halves = LINES.splitlines(keepends=True)
    first, second = b"".join(halves[:3]), b"".join(halves[3:])
    url = exporting(server, Answer(first), status=[manifest("/file", f"/second?sig={TOKEN}")])
    server.on("/second", Answer(second, headers={"ETag": '"1"'}, cut=20), Answer(status=503))
    with pytest.raises(UnfinishedError, match=r"127\.0\.0\.1, downloading: gave up for now \(HTTP 503\)"):
        read(url, workspace=workspace)
    assert not any(TOKEN.encode() in path.read_bytes() for path in workspace.vault.rglob("*") if path.is_file())
    server.on("/status", manifest("/file", "/second?sig=renewed"))
    server.on("/second", ranged(second))
    assert ids(read(url, workspace=workspace)) == EVERYONE
    assert (len(server.asked("/fhir/$export")), len(server.asked("/file"))) == (1, 1)
    assert not (workspace.vault / "work").exists()


@pytest.mark.parametrize("failure", [Answer(status=404), Answer(FAILURE, 500)])
def test_an_export_that_expired_or_failed_is_started_again(server, workspace, failure):
    url = exporting(server, status=[Answer(status=503) if failure.status == 404 else failure])
    with pytest.raises(UnfinishedError):
        read(url, workspace=workspace)
    server.on("/status", *[failure] * (failure.status == 404), manifest("/file"))
    assert ids(read(url, workspace=workspace)) == EVERYONE
    assert len(server.asked("/fhir/$export")) == 2


def test_a_wait_of_hours_is_left_to_the_user(server, waits):
    with pytest.raises(UnfinishedError):
        read(exporting(server, Answer(status=429, headers={"Retry-After": 7200})))
    assert not waits


def test_errors_inside_a_success_stop_the_build_and_warnings_do_not(server):
    url = exporting(server, status=[manifest("/file", error=[{"type": "OperationOutcome", "url": "/errors"}])])
    server.on("/errors", Answer(WARNING), Answer(FAILURE))
    server.on("/fhir/Patient", page([*PATIENTS, WARNING]), page([*PATIENTS, FAILURE]), Answer(FAILURE))
    search = f"{server.url}/fhir/Patient"
    assert ids(read(url)) == ids(read(search)) == EVERYONE
    for source in (url, search, search):
        with pytest.raises(InputError, match=r"reports 1 error \(timeout\)") as refusal:
            read(source)
        assert "Quillfeather" not in str(refusal.value)


def test_next_links_are_followed_exactly_as_written(server):
    opaque = "/fhir?_getpages=a%2Fb%3D+c|d,e:f&x=[1]&y=%7C"
    server.on("/fhir/Patient?active=true", page(PATIENTS[:1], f"{server.url}{opaque}"))
    server.on(opaque, page(PATIENTS[1:2], "/fhir/Patient?page=3"))
    server.on("/fhir/Patient?page=3", page([], "?page=4"))
    server.on("/fhir/Patient?page=4", page(PATIENTS[2:3], "Patient?cursor"))
    server.on(
        "/fhir/Patient?cursor", page(PATIENTS[3:4], "?cursor"), page(PATIENTS[4:5], "?cursor"), page(PATIENTS[5:])
    )
    assert ids(read(f"{server.url}/fhir/Patient?active=true")) == EVERYONE


def test_a_link_that_repeats_a_page_ends_only_a_search_that_is_known_to_be_whole(server):
    server.on("/fhir/Patient", page(PATIENTS, "Patient", total=6))
    assert ids(read(f"{server.url}/fhir/Patient")) == EVERYONE
    server.on("/fhir/Patient", page(PATIENTS, "Patient", total=60))
    with pytest.raises(InputError, match="repeats a page"):
        read(f"{server.url}/fhir/Patient")


def test_a_next_link_to_another_server_is_not_followed(server, other):
    server.on("/fhir/Patient", page(PATIENTS, f"{other.url}/fhir/Patient"))
    with pytest.raises(InputError, match="another server"):
        read(f"{server.url}/fhir/Patient")
    assert not other.requests


@pytest.mark.parametrize("status", [502, 401])
def test_a_search_resumes_at_the_page_that_failed(server, workspace, status):
    server.on("/fhir/Patient", page(PATIENTS[:3], "/next"))
    server.on("/next", Answer(status=status))
    with pytest.raises(UnfinishedError):
        read(f"{server.url}/fhir/Patient", workspace=workspace)
    server.on("/next", page(PATIENTS[3:]))
    assert ids(read(f"{server.url}/fhir/Patient", workspace=workspace)) == EVERYONE
    assert len(server.asked("/fhir/Patient")) == 1


@pytest.mark.parametrize("operations", [[], [{"name": "export"}]])
def test_a_base_url_gives_everything_and_linked_notes(server, operations):
    def document(name):
        content = [{"attachment": {"url": f"Binary/{name}"}}]
        return {
            "resourceType": "DocumentReference",
            "id": name,
            "subject": {"reference": "Patient/p0"},
            "content": content,
        }

    documents = [document(name) for name in ("raw", "wrapped", "gone")]
    types = [
        {"type": name, "interaction": [{"code": "search-type"}]} for name in ("Patient", "DocumentReference", "Task")
    ]
    server.on(
        "/fhir/metadata", Answer({"fhirVersion": "4.0.1", "rest": [{"resource": types, "operation": operations}]})
    )
    server.on("/fhir/Patient", page(PATIENTS))
    server.on("/fhir/DocumentReference", page(documents))
    exporting(server, Answer(LINES + "\n".join(map(json.dumps, documents)).encode()))
    server.on("/fhir/Binary/raw", Answer(b"<p>One</p>", headers={"Content-Type": "text/html"}))
    binary = {"resourceType": "Binary", "id": "wrapped", "contentType": "text/plain", "data": "VHdv"}
    server.on("/fhir/Binary/wrapped", Answer(binary, headers={"Content-Type": "application/fhir+json"}))
    result = read(f"{server.url}/fhir/")
    assert (ids(result), sorted(result.texts)) == (EVERYONE, ["", "One", "Two"])
    assert [each.target for each in server.asked("/fhir/$export")] == [
        "/fhir/$export?_type=DocumentReference,Patient"
    ] * len(operations)


def test_a_url_of_one_file(server):
    server.on("/exports/Patient.ndjson.gz", Answer(gzip.compress(LINES)))
    assert ids(read(f"{server.url}/exports/Patient.ndjson.gz")) == EVERYONE


@pytest.mark.parametrize(
    ("algorithm", "able", "scope"),
    [("RS384", ["permission-v1", "permission-v2"], "system/*.read"), ("ES384", ["permission-v2"], "system/*.rs")],
)
def test_smart_backend_services(server, monkeypatch, tmp_path, algorithm, able, scope):
    if algorithm == "RS384":
        key = rsa.generate_private_key(65537, 2048)
        pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        (tmp_path / "key").write_bytes(key.private_bytes(*pem))
        monkeypatch.setenv("CHARTSEAL_FHIR_KEY_ID", "k1")
    else:
        key = ec.generate_private_key(ec.SECP384R1())
        jwk = jwt.algorithms.ECAlgorithm.to_jwk(key, as_dict=True) | {"kid": "k1"}
        (tmp_path / "key").write_text(json.dumps({"keys": [jwk]}))
    monkeypatch.delenv("CHARTSEAL_FHIR_TOKEN")
    monkeypatch.setenv("CHARTSEAL_FHIR_CLIENT_ID", "client")
    monkeypatch.setenv("CHARTSEAL_FHIR_KEY", str(tmp_path / "key"))
    configuration = {"token_endpoint": f"{server.url}/token", "capabilities": able}
    server.on("/fhir/.well-known/smart-configuration", Answer(configuration))
    server.on("/token", Answer(status=503), *(Answer({"access_token": name, "expires_in": 300}) for name in "ab"))
    assert ids(read(exporting(server, Answer(status=401), Answer(LINES)))) == EVERYONE
    assert [request.headers["authorization"] for request in server.asked("/file")] == ["Bearer a", "Bearer b"]
    used = set()
    for request in server.asked("/token", "POST"):
        form = dict(parse_qsl(request.body.decode()))
        claims = jwt.decode(form["client_assertion"], key.public_key(), [algorithm], audience=f"{server.url}/token")
        assert (form["grant_type"], claims["iss"], claims["sub"]) == ("client_credentials", "client", "client")
        assert jwt.get_unverified_header(form["client_assertion"])["kid"] == "k1" and claims["exp"] < time.time() + 300
        assert form["scope"] == scope
        used.add(claims["jti"])
    assert len(used) == 3


@pytest.mark.parametrize(("found", "advice"), [({}, "TOKEN_URL"), ({"token_endpoint": "/token"}, "registration")])
def test_no_token_endpoint_or_a_refused_grant_says_what_to_check(server, monkeypatch, tmp_path, found, advice):
    jwk = jwt.algorithms.ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP384R1()), as_dict=True)
    (tmp_path / "key").write_text(json.dumps(jwk | {"kid": "k1"}))
    monkeypatch.delenv("CHARTSEAL_FHIR_TOKEN")
    monkeypatch.setenv("CHARTSEAL_FHIR_CLIENT_ID", "client")
    monkeypatch.setenv("CHARTSEAL_FHIR_KEY", str(tmp_path / "key"))
    server.on("/fhir/.well-known/smart-configuration", Answer(json.dumps(found).encode()))
    server.on("/token", Answer({"error": "invalid_client"}, status=400))
    with pytest.raises(InputError, match=advice):
        read(exporting(server, Answer(LINES)))


def test_a_token_is_for_one_server(server, other, monkeypatch):
    for each in (server, other):
        each.on("/Patient", page(PATIENTS))
    with pytest.raises(InputError, match="CHARTSEAL_FHIR_HOST"):
        read(f"{server.url}/Patient", f"{other.url}/Patient")
    monkeypatch.setenv("CHARTSEAL_FHIR_HOST", server.url.removeprefix("http://"))
    read(f"{server.url}/Patient", f"{other.url}/Patient")
    assert (tokens(server.requests), tokens(other.requests)) == ({f"Bearer {TOKEN}"}, {None})


def test_a_token_never_travels_unencrypted(server, monkeypatch):
    assert [
        session.is_secure(url) for url in ("https://a.test/", "http://[::1]/", "http://a.test/", "ftp://localhost")
    ] == [*(True, True, False, False)]
    monkeypatch.setattr(session, "is_secure", lambda _: False)
    with pytest.raises(InputError, match="unencrypted"):
        read(exporting(server))
    assert not server.requests


@pytest.mark.parametrize(
    ("target", "answer", "cause"),
    [
        ("/Patient/Quillfeather/$everything", Answer(FAILURE, 403), "HTTP 403. Check the client's scopes"),
        ("/Patient", Answer(b"<html>Quillfeather"), "a login page"),
        ("/Patient", Answer(status=302, headers={"Location": "/Patient"}), "in a circle"),
        ("/$export", page(PATIENTS), "did not start one"),
        (f"/Patient?access_token={TOKEN}", Answer(), "out of the URL"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_nothing(server, target, answer, cause):
    server.on(target, answer)
    with pytest.raises(InputError, match=cause) as refusal:
        read(server.url + target)
    assert "Quillfeather" not in str(refusal.value) and TOKEN not in str(refusal.value)


def test_the_total_of_any_page_counts_matches_alone(server):
    def pages(total):
        last = page(PATIENTS[2:])
        for entry in last.body["entry"][1:]:
            entry["search"] = {"mode": "include"}
        server.on("/fhir/Patient", page(PATIENTS[:2], "/next", total=total))
        server.on("/next", last)
        return read(f"{server.url}/fhir/Patient")

    assert ids(pages(3)) == EVERYONE
    with pytest.raises(InputError, match="before the server's own total"):
        pages(4)
