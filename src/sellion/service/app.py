"""Puts the service together: the routes behind the gate, the page's files, and the OpenAPI description."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from sellion import __version__
from sellion.service.gate import Gate, Limits
from sellion.service.problems import reply_to
from sellion.service.routes import Routes
from sellion.service.runtime import Runtime

_PAGE = Path(__file__).with_name("page")
_PAGE_PATHS = {"index.html": "/", "docs.html": "/docs"}
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app(runtime: Runtime, limits: Limits) -> FastAPI:
    app = FastAPI(
        title="Sellion",
        version=__version__,
        description="Recognises people from 3D face scans.",
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export URLs and errors' messages
        exception_handlers={HTTPException: _answer},
    )
    rules = Routes(app, runtime).rules
    open_paths = {"/health", "/openapi.json", *_add_page(app)}
    app.add_middleware(Gate, runtime.access, runtime.metrics, limits, rules, open_paths)
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    app.openapi = lambda: description  # type: ignore[method-assign]
    return app


def _add_page(app: FastAPI) -> list[str]:
    """Serves each of the page's files from memory, and returns their paths."""
    files = {
        _PAGE_PATHS.get(file.name, f"/{file.name}"): (file.read_bytes(), _MEDIA[file.suffix])
        for file in _PAGE.iterdir()
        if file.suffix in _MEDIA
    }

    async def send(request: Request) -> Response:
        content, media_type = files[request.scope["path"]]
        return Response(content, media_type=media_type)

    for path in files:
        app.add_route(path, send, include_in_schema=False)
    return list(files)


async def _answer(request: Request, error: Exception) -> Response:
    return reply_to(error)
