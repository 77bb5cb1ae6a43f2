"""Requests as the page makes them."""

import imagecodecs
from starlette.testclient import TestClient

import strandline
from strandline.web.app import create_app


def get(client, path, **params):
    reply = client.get(f"/page/{path}", params=params)
    assert reply.status_code == 200, reply.text
    return imagecodecs.png_decode(reply.content) if path.endswith(".png") else reply.json()


def in_process(workspace):
    return TestClient(create_app(strandline.load_project(workspace.file)), "http://localhost")
