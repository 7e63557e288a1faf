"""The routes, the page's files, and the OpenAPI description."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI, File, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from sellion import __version__
from sellion.gallery.gallery import Gallery
from sellion.service import forms, jobs, replies
from sellion.service.gate import Gate, Limits
from sellion.service.problems import reply_to

R = TypeVar("R")

_PAGE = Path(__file__).with_name("page")
_PAGE_PATHS = {"index.html": "/", "docs.html": "/docs"}
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_GUARDED: dict[str, Any] = {
    "openapi_extra": {"security": [{"token": []}]},
    "responses": {"default": {"model": replies.Problem, "description": "Any failure"}},
}


def create_app(gallery: Gallery, workers: Executor, token: str, limits: Limits) -> FastAPI:
    if not token.strip():
        raise ValueError("an empty token would let anyone in; make one with secrets.token_urlsafe()")
    app = FastAPI(
        title="Sellion",
        version=__version__,
        description="Recognises people from 3D face scans.",
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export URLs and errors' messages
        exception_handlers={HTTPException: _answer, RequestValidationError: _answer},
    )
    _add_routes(app, gallery, workers)
    open_paths = {"/health", "/openapi.json", *_add_page(app)}
    app.add_middleware(Gate, token=token, limits=limits, open_paths=open_paths)
    # The gate enforces this. As a dependency, FastAPI would check the token only after reading the body.
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    app.openapi = lambda: description  # type: ignore[method-assign]
    return app


def _add_routes(app: FastAPI, gallery: Gallery, workers: Executor) -> None:
    def work(job: Callable[..., R], *arguments: object) -> Awaitable[R]:
        return asyncio.get_running_loop().run_in_executor(workers, job, *arguments)

    @app.post("/v1/identify", **_GUARDED)
    async def identify(form: Annotated[forms.IdentifyForm, File()]) -> replies.Search:
        """Who is this? One face against everyone in the gallery."""
        return await work(jobs.identify, gallery, form)

    @app.post("/v1/verify", **_GUARDED)
    async def verify(form: Annotated[forms.VerifyForm, File()]) -> replies.Decision:
        """Is this who they claim to be? One face against one enrolled person."""
        return await work(jobs.verify, gallery, form)

    @app.post("/v1/enroll", **_GUARDED)
    async def enroll(form: Annotated[forms.EnrollForm, File()]) -> replies.Person:
        """Stores scans under a name, and says how many were new."""
        return await work(jobs.enroll, gallery, form)

    @app.post("/v1/compare", **_GUARDED)
    async def compare(form: Annotated[forms.CompareForm, File()]) -> replies.MappedDecision:
        """Are these the same person? Nothing is stored."""
        return await work(jobs.compare, gallery.recognizer, form)

    @app.post("/v1/inspect", **_GUARDED)
    async def inspect(form: Annotated[forms.InspectForm, File()]) -> replies.Inspection:
        """The face in a scan: its pose, quality and landmarks. Nothing is stored."""
        return await work(jobs.inspect, gallery.recognizer, form)

    @app.get("/v1/people", **_GUARDED)
    async def people() -> replies.People:
        """Everyone in the gallery, with how many scans each has."""
        return await work(jobs.people, gallery)

    @app.post("/v1/delete", **_GUARDED)
    async def delete(form: Annotated[forms.PersonForm, Form()]) -> replies.Person:
        """Erases a person and all their scans."""
        return await work(jobs.delete, gallery, form)

    @app.get("/health")
    async def health() -> replies.Health:
        """Whether the service is up. It needs no token, and answers under any load."""
        return replies.Health(status="ok", version=__version__)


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
