"""The HTTP server of one editing session, bound to the loopback interface."""

import hashlib
import logging
import secrets
import socket
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import flask
import jinja2
import msgspec
from werkzeug.exceptions import Conflict, Forbidden, HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from gaintree.editor.session import Session, get_node_path
from gaintree.editor.web import views
from gaintree.errors import GaintreeError, SettingError
from gaintree.export.sql import to_sql
from gaintree.model.edits import Edit
from gaintree.model.write import write_model
from gaintree.report import labels
from gaintree.report.page import render as report
from gaintree.schema import Category

HOST = "127.0.0.1"
ASSETS = Path(__file__).with_name("assets")
# Flask would ask `mimetypes`, which on Windows reads the registry and may return text/plain.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
MAX_REQUEST_BYTES = 2**24
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}

Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class EditRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The body of an edit request, with columns and categories as indices."""

    version: int  # of the tree that the page shows
    action: Literal["split", "move", "collapse", "grow", "lock", "unlock", "undo", "redo", "save"]
    node: Index = 0
    feature: Index | None = None
    at: str | None = None
    codes: list[list[Index]] | None = None
    missing: Index | None = None
    levels: Index | None = None


class EditorServer:
    """Serves a session. Every edit is saved to `output` before its response is sent."""

    def __init__(self, session: Session, output: Path, script: Callable[[], str]) -> None:
        self.session, self.output, self.script = session, output, script
        self.token = secrets.token_urlsafe(24)
        self.version = 0
        self.has_written = False
        self.is_saved, self.save_error = False, ""
        self._disk_state = _get_disk_state(output)
        self.lock = threading.Lock()  # a session serves one request at a time
        self.app = self._make_app()

    def bind_server(self, port: int) -> BaseWSGIServer:
        """Return a server bound to `port`, or to a free port for 0, without starting it."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        try:
            with socket.create_server((HOST, port)) as bound:
                return make_server(HOST, port, self.app, threaded=True, fd=bound.fileno())
        except OSError as error:
            raise SettingError(f"Cannot use port {port}: {error.strerror}. Try another.") from None

    def get_url(self, server: BaseWSGIServer) -> str:
        return f"http://{HOST}:{server.port}/{self.token}/"

    def _make_app(self) -> flask.Flask:
        app = flask.Flask(__name__, static_folder=None)
        app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
        app.jinja_loader = jinja2.FileSystemLoader([ASSETS, report.ASSETS])
        app.jinja_env.autoescape = True
        app.before_request(self._authorize_request)
        app.after_request(_with_headers)
        app.register_error_handler(HTTPException, _describe_http_error)
        for error_type in (GaintreeError, msgspec.MsgspecError, UnicodeDecodeError):
            app.register_error_handler(
                error_type, lambda error: _make_error_response(str(error), 400)
            )

        def add_route(rule: str, handler: Callable[..., Any], method: str = "GET") -> None:
            def handle_with_lock(**path_arguments: Any) -> Any:
                with self.lock:
                    result = handler(**path_arguments)
                return _make_json_response(result) if isinstance(result, dict) else result

            app.add_url_rule(
                f"/{self.token}/{rule}", rule or "page", handle_with_lock, methods=[method]
            )

        add_route("", self._render_page)
        add_route("page/<name>", lambda name: _send_asset(report.ASSETS, name))
        add_route("editor/<name>", lambda name: _send_asset(ASSETS, name))
        add_route("state", self._get_state)
        add_route(
            "nodes/<int:node>",
            lambda node: views.serialize_ranking(self.session, self._validate_node(node)),
        )
        add_route(
            "nodes/<int:node>/rows",
            lambda node: views.serialize_sample(self.session, self._validate_node(node)),
        )
        add_route("nodes/<int:node>/columns/<int:feature>", self._get_column)
        add_route(
            "preview",
            lambda: views.serialize_preview(self.session, self._make_edit(self._parse_request())),
            "POST",
        )
        add_route("edit", self._apply_request, "POST")
        add_route("script", lambda: flask.Response(self.script(), mimetype="text/plain"))
        add_route("sql", self._export_sql)
        add_route("report", self._export_report)
        return app

    def _authorize_request(self) -> None:
        """Reject a request with the wrong host, origin or token."""
        request = flask.request
        port = request.environ["SERVER_PORT"]
        if request.headers.get("Host") not in (f"{HOST}:{port}", f"localhost:{port}"):
            raise Forbidden(f"The editor answers only at {HOST}:{port}.")
        if request.origin not in (None, f"http://{request.headers['Host']}"):
            raise Forbidden("The editor answers only its own page.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), self.token.encode()):
            raise Forbidden("Open the whole address that gaintree edit printed.")

    def _render_page(self) -> str:
        title = labels.isolate_rtl_text(labels.format_title(self.session.tree))
        return flask.render_template("editor.html.jinja", title=title, key=[])

    def _get_state(self) -> dict[str, Any]:
        saving = {"file": self.output.name, "isSaved": self.is_saved, "error": self.save_error}
        return views.serialize_state(self.session) | {"version": self.version, "saving": saving}

    def _check_version(self, version: int | None) -> None:
        if version != self.version:
            raise Conflict("The tree was changed in another tab. This is how it stands now.")

    def _validate_node(self, node: int) -> int:
        self._check_version(flask.request.args.get("version", self.version, type=int))
        get_node_path(self.session.tree, node)
        return node

    def _get_column(self, node: int, feature: int) -> dict[str, Any]:
        return views.serialize_column(
            self.session, self._validate_node(node), self.session.schema.find_position(feature)
        )

    def _parse_request(self) -> EditRequest:
        request = msgspec.json.decode(flask.request.get_data(), type=EditRequest)
        self._check_version(request.version)
        return request

    def _make_edit(self, request: EditRequest) -> Edit:
        schema, path = self.session.schema, get_node_path(self.session.tree, request.node)
        if request.action in ("collapse", "grow", "lock", "unlock"):
            return Edit(request.action, path, levels=request.levels)
        if request.action not in ("split", "move") or request.feature is None:
            raise SettingError("This needs a split or a move, with its feature.")
        column = schema.columns[schema.find_position(request.feature)]
        threshold: Category | None = request.at
        categories = None
        if request.codes is not None:
            if any(code >= len(column.categories) for group in request.codes for code in group):
                raise SettingError(f"{column.name!r} has {len(column.categories):,} categories.")
            categories = tuple(
                tuple(column.categories[c] for c in group) for group in request.codes
            )
            if column.ordered and request.codes and all(request.codes):
                # Use a threshold, so that categories absent from the node keep their order.
                after_first = min(max(request.codes[0]) + 1, len(column.categories) - 1)
                threshold, categories = column.categories[after_first], None
        name = column.name if request.action == "split" else None
        return Edit(
            request.action, path, request.node, name, threshold, categories, request.missing
        )

    def _apply_request(self) -> dict[str, Any]:
        request = self._parse_request()
        if request.action == "undo":
            self.session.undo()
        elif request.action == "redo":
            self.session.redo()
        elif request.action != "save":
            self.session.apply(self._make_edit(request))
        if request.action != "save":
            self.version += 1
        try:
            self._save_model()
        except OSError as error:  # the edit stands, and the page says that it is not on disk
            self.is_saved, self.save_error = False, f"{self.output}: {error.strerror}."
        else:
            self.is_saved, self.save_error = True, ""
        return self._get_state()

    def _save_model(self) -> None:
        """Write to `output` or, if another program has changed that file, to a new name."""
        if _get_disk_state(self.output) not in (None, self._disk_state):
            paths = (self.output.with_stem(f"{self.output.stem}-{number}") for number in count(2))
            new_output = next(path for path in paths if not path.exists())
            self.session.note = (
                f"Another program changed {self.output.name}, so this tree is now saved as "
                f"{new_output.name}."
            )
            self.output = new_output
        write_model(self.session.to_model(), self.output)
        self._disk_state, self.has_written = _get_disk_state(self.output), True

    def _export_sql(self) -> flask.Response:
        parameters = flask.request.args
        tree = self.session.to_model().tree
        query = to_sql(tree, parameters.get("table") or "data", parameters.get("dialect", "duckdb"))
        return flask.Response(f"{query}\n", mimetype="text/plain")

    def _export_report(self) -> flask.Response:
        page = report.render_report(self.session.to_model(), self.session.training)
        return flask.Response(page, headers={"Content-Disposition": "attachment"})


def _get_disk_state(path: Path) -> bytes | None:
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None


def _send_asset(directory: Path, name: str) -> flask.Response:
    return flask.send_from_directory(directory, name, mimetype=MEDIA_TYPES.get(Path(name).suffix))


def _make_json_response(data: dict[str, Any], status: int | None = 200) -> flask.Response:
    text = labels.isolate_rtl_text(msgspec.json.encode(data).decode())
    return flask.Response(text, status, mimetype="application/json")


def _make_error_response(message: str | None, status: int | None) -> flask.Response:
    return _make_json_response({"error": message}, status)


def _describe_http_error(error: HTTPException) -> flask.Response:
    """Answer the page's script in JSON, and a tab that opens an old address in words."""
    if flask.request.headers.get("Sec-Fetch-Mode") == "navigate":
        return flask.Response(error.description, error.code, mimetype="text/plain")
    return _make_error_response(error.description, error.code)


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(HEADERS)
    return response
