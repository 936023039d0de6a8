"""Each of our short cuts through Flask against stock Flask, with the same routes."""

import io
from collections import defaultdict
from itertools import product

import flask
import pytest

from wxb_service.lean import Answer, LeanFlask, with_headers


def app_of(kind, answer, config):
    app = kind(__name__)
    app.config.update(config)
    outer, inner = flask.Blueprint("outer", __name__), flask.Blueprint("inner", __name__)

    @inner.route("/things/<name>", methods=["GET", "POST"])
    def thing(name):
        seen = [*flask.request.blueprints, name, flask.url_for(".thing", name="x", _external=True)]
        flask.request.view_args["name"] = "changed"
        return answer(" ".join(seen).encode(), "text/plain", 201)

    @app.get("/visits/")
    def visits():
        flask.session["visits"] = flask.session.get("visits", 0) + 1
        return answer(b"%d" % flask.session["visits"], "text/plain", 200)

    @app.after_request
    def meddle(response):
        with_headers(response, [("X-Before", "1")])
        if "status" in flask.request.args:
            response.status_code = 202
        if "body" in flask.request.args:
            response.set_data(response.get_data().upper() + b"!")
        return response

    outer.register_blueprint(inner)
    app.register_blueprint(outer)
    return app


@pytest.mark.parametrize(
    "config",
    [{}, {"TRUSTED_HOSTS": ["good.example"]}, {"SECRET_KEY": "k"}, {"SERVER_NAME": "good.example"}],
)
def test_the_answers_are_stock_flasks(config):
    def stock(body, content_type, status):
        return flask.Response(body, status, content_type=content_type)

    clients = [
        app_of(*kind, config).test_client() for kind in ((LeanFlask, Answer), (flask.Flask, stock))
    ]
    paths = (
        "/things/a",
        "/things/b?status",
        "/things/a?body",
        "/visits?x=1",
        "/visits?x=2",
        "/visits/",
        "/none",
    )
    for base in "http://good.example", "https://evil.example/prefix", "http://good.example":
        for method in "GET", "HEAD", "POST", "OPTIONS", "GET":
            for path in paths:
                ours, theirs = (client.open(path, base, method=method) for client in clients)
                assert (ours.status, ours.data) == (theirs.status, theirs.data)
                for response in ours, theirs:
                    response.headers.pop("Set-Cookie", None)  # It is signed with the time.
                assert sorted(ours.headers) == sorted(theirs.headers)


@pytest.mark.parametrize("kind", [LeanFlask, flask.Flask])
def test_uploaded_files_are_closed_after_the_request(kind):
    app, uploads = kind(__name__), []

    @app.post("/")
    def upload():
        uploads.append(flask.request.files["file"])
        return {"closed": uploads[0].closed}

    answer = app.test_client().post("/", data={"file": (io.BytesIO(b"data"), "name")})
    assert (answer.json["closed"], uploads[0].closed) == (False, True)


def sealed_app(kind, events):
    app, hooked = kind(__name__), flask.Blueprint("hooked", __name__)

    def note(name):
        return lambda *given: events.append(name) or (given[0] if given else None)

    for name in "first", "second":
        app.before_request(note(f"before, {name}"))
        app.after_request(note(f"after, {name}"))
    hooked.before_request(note("before the blueprint's"))
    hooked.after_request(note("after the blueprint's"))
    for owner, prefix in (app, "/plain"), (hooked, "/hooked"):
        owner.get(f"{prefix}/<int:n>", endpoint="divide")(lambda n: flask.Response(str(6 // n)))
        owner.get(f"{prefix}/crash", endpoint="crash")(lambda: {}["crash"])
    app.register_error_handler(ZeroDivisionError, lambda _: ("not by zero", 400))
    app.register_blueprint(hooked)
    if kind is LeanFlask:
        app.seal()
    return app


def add_a_view(app, events):
    @app.get("/added")
    def added():
        flask.after_this_request(lambda response: events.append("this request") or response)
        return {"a": "dict"}


def add_listeners(app, events):
    for signal in flask.request_started, flask.request_finished, flask.request_tearing_down:
        signal.connect(lambda *_, name=signal.name, **__: events.append(name), app, weak=False)


ADDITIONS = {
    "nothing": lambda app, events: None,
    "a view": add_a_view,
    "a hook that answers": lambda app, events: app.before_request(lambda: ("stop", 403)),
    "a teardown": lambda app, events: app.teardown_request(lambda e: events.append(repr(e))),
    "a preprocessor": lambda app, events: app.url_value_preprocessor(lambda e, _: events.append(e)),
    "listeners": add_listeners,
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_sealed_app_does_what_flask_does_in_the_same_order(addition, monkeypatch):
    for signal in flask.request_started, flask.request_finished, flask.request_tearing_down:
        monkeypatch.setattr(signal, "receivers", {})
        monkeypatch.setattr(signal, "_by_sender", defaultdict(set))
    ours, theirs = [], []
    for kind, events in (LeanFlask, ours), (flask.Flask, theirs):
        ADDITIONS[addition](app := sealed_app(kind, events), events)
        for method, prefix, end in product(
            ["GET", "HEAD", "OPTIONS", "PUT"], ["/plain", "/hooked"], ["/2", "/3", "/0", "/crash"]
        ):
            for path in prefix + end, "/added":
                response = app.test_client().open(path, method=method)
                events.append((method, path, response.status, response.data))
    assert ours == theirs
