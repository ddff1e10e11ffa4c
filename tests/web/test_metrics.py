from tests.web.serving import answer, client_of, metrics_of


def test_requests_latency_and_fallbacks_are_counted_under_no_clients_text(films):
    films.train("popular", run="shop")
    with client_of() as client:
        answer(client.get("/runs/shop/recommend", params={"user": "3", "k": 4}))
        answer(client.get("/runs/shop/recommend", params={"user": "secret", "k": 2, "unknown": "fallback"}))
        answer(client.get("/runs/secret/recommend", params={"user": "3"}), 404)
        answer(client.get("/secret"), 404)
        answer(client.get("/runs", headers={"Host": "secret.example"}), 400)
        response = client.get("http://localhost/metrics")
        found = metrics_of(client)
    assert response.headers["content-type"].startswith("text/plain") and "secret" not in response.text
    assert found["pathrec_requests_total", "recommend", "200"] == 2
    assert found["pathrec_requests_total", "recommend", "404"] == 1
    assert found["pathrec_requests_total", "other", "404"] == found["pathrec_requests_total", "other", "400"] == 1
    assert found["pathrec_request_duration_seconds_count", "recommend"] == 3
    assert (found["pathrec_rows_total", "shop"], found["pathrec_fallbacks_total", "shop"]) == (6, 2)


def test_a_run_of_files_says_its_version_and_needs_no_database(films):
    films.train("popular", run="shop")
    with client_of() as client:
        found = answer(client.get("/runs/shop/recommend", params={"user": "3"}))
        listed = client.get("/runs/shop/nodes", params={"kind": "item"})
        assert answer(client.get("/health"))["database"] == "unused"
    assert (found["version"], found["freshness"], found["warnings"]) == (films.version, "frozen", [])
    assert (listed.headers["pathrec-version"], listed.headers["pathrec-freshness"]) == (films.version, "frozen")
