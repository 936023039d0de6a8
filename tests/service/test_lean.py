"""Each of our short cuts through Flask against stock Flask, with the same routes."""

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
