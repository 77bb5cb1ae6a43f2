"""Mounts the page. Its address is `/`, and all that it loads is under `/page`."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strandline.core.context import Context
from strandline.core.project import Project
from strandline.errors import StrandlineError, explain
from strandline.store.database.address import is_postgres
from strandline.web.page.feature_routes import feature_routes
from strandline.web.page.overview import describe_project
from strandline.web.page.raster_routes import raster_routes
from strandline.web.page.replies import as_json
from strandline.web.page.timelines import Timelines

POLICY = (
    # Plotly writes its style sheets into the page. They can load nothing from elsewhere.
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_OWN = Path(__file__).with_name("static")
_LIBRARIES = {
    "leaflet.js": ("xstatic.pkg.leaflet", "data/leaflet.js"),
    "leaflet.css": ("xstatic.pkg.leaflet", "data/leaflet.css"),
    "plotly.js": ("plotly", "package_data/plotly.min.js"),
}
# Not left to the system's table, which on Windows can call a script plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def add_page(app: FastAPI, project: Project) -> None:
    router = APIRouter(prefix="/page", include_in_schema=False)
    context = Context(project)
    timelines = Timelines(context)
    static = {path.name: path for path in _OWN.iterdir() if path.suffix in _TYPES}
    static |= {name: Path(str(files(at) / path)) for name, (at, path) in _LIBRARIES.items()}

    @router.get("/static/{name}")
    def file(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        kept = {"Cache-Control": "max-age=3600"} if name in _LIBRARIES else None
        return FileResponse(static[name], media_type=_TYPES[static[name].suffix], headers=kept)

    @router.get("/project")
    def overview() -> Response:
        return as_json(describe_project(project, timelines))

    router.include_router(raster_routes(context, timelines))
    router.include_router(feature_routes(project))
    app.include_router(router)
    for kind in (StrandlineError, OSError):
        app.add_exception_handler(kind, _explained)
    app.add_middleware(_PageMiddleware, has_api=is_postgres(project.database))


def _explained(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": explain(error)}, 503)


class _PageMiddleware:
    """Serves the page to browsers at `/`, which the API shares, and adds security headers."""

    def __init__(self, app: ASGIApp, has_api: bool) -> None:
        self._app, self._has_api = app, has_api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        is_root = scope["path"].removeprefix(scope.get("root_path", "")) == "/"

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if is_root:
                    headers.add_vary_header("Accept")
            await send(message)

        accepted = request.headers.get("accept", "")
        wants_page = "text/html" in accepted or not (self._has_api or "json" in accepted)
        app = self._app
        if is_root and wants_page and request.method == "GET" and "f" not in request.query_params:
            app = FileResponse(_OWN / "index.html", media_type="text/html")
        return await app(scope, receive, guarded)
