"""HTTP on a bare socket, for tests that need to know which connection carries what."""

import http.client
import json
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    answer: dict
    headers: http.client.HTTPMessage


def head(length, path=b"/predict", more=b""):
    return b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n%s\r\n" % (path, length, more)


def post(path, body):
    return head(len(body), path) + body


def reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply(response.status, json.loads(response.read()), response.headers)
