"""Whom the server answers, and what it says to a bad request. Flask's client needs no socket."""

import pytest

import gaintree as gt
from gaintree.editor.web.server import EditorServer
from gaintree.model.edits import Edit
from tests.cli.running import run
from tests.tables import load_bundled, make_random_table

BASE = "http://127.0.0.1:5000"
GROW = {"version": 0, "action": "grow", "levels": 1}


def serve(model, X, y, output):
    editor = model.edit(X, y)
    server = EditorServer(editor._session, output, editor.to_script)
    server.app.testing = True  # an exception fails the test, and is not just answered with 500

    def ask(path, token=server.token, **options):
        method = "POST" if options.keys() & {"json", "data"} else "GET"
        client = server.app.test_client()
        return client.open(f"/{token}/{path}", method=method, base_url=BASE, **options)

    return ask, editor


@pytest.fixture
def send_request(tmp_path):
    return serve(gt.TreeClassifier(), *load_bundled("penguins"), tmp_path / "model.json")[0]


@pytest.mark.parametrize(
    "caller",
    [
        {"token": "wrong"},
        {"token": "é"},
        {"headers": {"Host": "elsewhere.invalid:5000"}},
        {"headers": {"Origin": "http://elsewhere.invalid"}},
        {"headers": {"Origin": "null"}},
    ],
    ids=str,
)
def test_server_rejects_wrong_host_origin_or_token(send_request, tmp_path, caller):
    assert send_request("edit", json=GROW, **caller).status_code == 403
    assert send_request("nodes/0/rows", **caller).status_code == 403
    assert not list(tmp_path.iterdir())
    assert send_request("edit", json=GROW, headers={"Origin": BASE}).json["steps"] == [
        "Grow node 0 by one level"
    ]


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ({"version": 7}, 409, "another tab"),
        ({"action": "burn"}, 400, "action"),
        ({"node": 99}, 400, "no node 99"),
        ({"node": -1}, 400, "node"),
        ({"output": "other.json"}, 400, "unknown field"),
        ({"action": "split"}, 400, "feature"),
        ({"action": "split", "feature": 99}, 400, "no column 99"),
        ({"action": "split", "feature": 0, "codes": [[9]]}, 400, "3 categories"),
        ({"action": "split", "feature": 1, "at": "soon"}, 400, "must be a number"),
        ({"action": "undo"}, 400, "no edit"),
    ],
)
def test_server_explains_invalid_edit(send_request, body, status, reason):
    response = send_request("edit", json=GROW | body)
    assert (response.status_code, reason in response.json["error"]) == (status, True)
    assert send_request("state").json["version"] == 0


def test_asset_media_type_ignores_system_registry(send_request, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda *_: ("text/plain", None))
    with send_request("page/route.js") as response:
        assert response.mimetype == "text/javascript"


def test_server_rejects_malformed_requests(send_request):
    assert send_request("edit", data=b"{\xff").status_code == 400
    assert "dialect" in send_request("sql?dialect=cobol").json["error"]
    assert send_request("page/..%2Fwriting.py").status_code == 404


def test_server_keeps_edit_and_reports_save_failure(tmp_path):
    ask, _ = serve(gt.TreeClassifier(), *load_bundled("iris"), tmp_path / "gone" / "model.json")
    assert "No such file" in ask("edit", json=GROW).json["saving"]["error"]
    (tmp_path / "gone").mkdir()
    assert ask("edit", json={"version": 1, "action": "save"}).json["saving"]["isSaved"]
    assert gt.load(tmp_path / "gone" / "model.json").get_n_leaves() == 2


@pytest.mark.parametrize(
    ("model", "n_classes"), [(gt.TreeRegressor(), 0), (gt.C45Classifier(), 3)], ids=str
)
@pytest.mark.filterwarnings("ignore::gaintree.errors.GaintreeWarning")
def test_server_preview_counts_match_edit(model, n_classes, tmp_path):
    ask, editor = serve(model, *make_random_table(0, 200, n_classes), tmp_path / "model.json")
    assert len(ask("nodes/0/rows").json["rows"]) == 8
    candidates = ask("nodes/0").json["candidates"]
    assert len(candidates) == 8
    for version, candidate in enumerate(candidates):
        column = ask(f"nodes/0/columns/{candidate['feature']}").json
        assert column["name"] == candidate["name"]
        request = {"version": version, "action": "split", "feature": candidate["feature"]}
        if "categories" in column:
            request["codes"] = [column["categories"][0]["codes"]]
        elif "chart" in column:
            request["at"] = column["chart"]["captions"][3]
        branches = ask("preview", json=request).json["branches"]
        assert ask("edit", json=request).status_code == 200
        assert [item["rows"] for item in branches] == pytest.approx(editor.tree_.n_rows[1:])


def test_server_moves_ordered_categories_as_threshold(tmp_path):
    order = {"island": ["Dream", "Atlantis", "Biscoe", "Torgersen"]}
    model = gt.TreeClassifier(ordered_features=order)
    ask, editor = serve(model, *load_bundled("penguins"), tmp_path / "model.json")
    ask("edit", json={"version": 0, "action": "split", "feature": 0, "codes": [[0], [2, 3]]})
    assert "island > Dream" in repr(editor)


def test_second_server_does_not_overwrite_first(tmp_path):
    table = gt.example_table("penguins")
    output, servers = tmp_path / "model.json", []
    for _ in range(2):
        session = gt.TreeClassifier().edit(table[:, :-1], table[:, -1])._session
        servers.append(EditorServer(session, output, str))
    for server, column in zip(servers, ["island", "body_mass_g"], strict=True):
        server.session.apply(Edit("split", column=column))
        server._save_model()
    assert "island" in gt.load(output).to_text()
    assert "body_mass_g" in gt.load(tmp_path / "model-2.json").to_text()
    table.write_csv(tmp_path / "rows.csv")
    result = run("fit", tmp_path / "rows.csv", "-t", table.columns[-1], "-o", output)
    assert (result.code, "edited by hand" in result.err) == (1, True)
