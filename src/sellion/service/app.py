"""The routes, the page's files, and the OpenAPI description."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from sellion import __version__
from sellion.gallery.gallery import Gallery
from sellion.service import forms, jobs, replies
from sellion.service.gate import Gate, Limits
from sellion.service.problems import reply_to

F = TypeVar("F", bound=forms.Form)
R = TypeVar("R")
T = TypeVar("T")

_PAGE = Path(__file__).with_name("page")
_PAGE_PATHS = {"index.html": "/", "docs.html": "/docs"}
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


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
        exception_handlers={HTTPException: _answer},
    )
    _add_routes(app, gallery, workers)
    open_paths = {"/health", "/openapi.json", *_add_page(app)}
    app.add_middleware(Gate, token=token, limits=limits, open_paths=open_paths)
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    app.openapi = lambda: description  # type: ignore[method-assign]
    return app


def _add_routes(app: FastAPI, gallery: Gallery, workers: Executor) -> None:
    def work(job: Callable[..., R], *arguments: object) -> Awaitable[R]:
        return asyncio.get_running_loop().run_in_executor(workers, job, *arguments)

    # FastAPI's own form parameters would study their annotations anew for each request, in the one event loop.
    async def on_form(request: Request, kind: type[F], job: Callable[[T, F], R], library: T) -> R:
        async with request.form() as fields:
            return await work(job, library, kind.of(fields))

    @app.post("/v1/identify", **_guarded(forms.IdentifyForm))
    async def identify(request: Request) -> replies.Search:
        """Who is this? One face against everyone in the gallery."""
        return await on_form(request, forms.IdentifyForm, jobs.identify, gallery)

    @app.post("/v1/verify", **_guarded(forms.VerifyForm))
    async def verify(request: Request) -> replies.Decision:
        """Is this who they claim to be? One face against one enrolled person."""
        return await on_form(request, forms.VerifyForm, jobs.verify, gallery)

    @app.post("/v1/enroll", **_guarded(forms.EnrollForm))
    async def enroll(request: Request) -> replies.Enrolled:
        """Stores scans under a name, and says how many were new."""
        return await on_form(request, forms.EnrollForm, jobs.enroll, gallery)

    @app.post("/v1/compare", **_guarded(forms.CompareForm))
    async def compare(request: Request) -> replies.MappedDecision:
        """Are these the same person? Nothing is stored."""
        return await on_form(request, forms.CompareForm, jobs.compare, gallery.recognizer)

    @app.post("/v1/inspect", **_guarded(forms.InspectForm))
    async def inspect(request: Request) -> replies.Inspection:
        """The face in a scan: its pose, quality and landmarks. Nothing is stored."""
        return await on_form(request, forms.InspectForm, jobs.inspect, gallery.recognizer)

    @app.get("/v1/people", **_guarded())
    async def people() -> replies.People:
        """Everyone in the gallery, with how many scans each has."""
        return await work(jobs.people, gallery)

    @app.post("/v1/delete", **_guarded(forms.PersonForm))
    async def delete(request: Request) -> replies.Person:
        """Erases a person and all their scans."""
        return await on_form(request, forms.PersonForm, jobs.delete, gallery)

    @app.get("/health")
    async def health() -> replies.Health:
        """Whether the service is up. It needs no token, and answers under any load."""
        return replies.Health(status="ok", version=__version__)


def _guarded(form: type[forms.Form] | None = None) -> dict[str, Any]:
    """What OpenAPI says of a route behind the gate."""
    extra: dict[str, Any] = {"security": [{"token": []}]}
    if form:
        content = {"multipart/form-data": {"schema": form.model_json_schema()}}
        extra["requestBody"] = {"required": True, "content": content}
    return {"openapi_extra": extra, "responses": {"default": {"model": replies.Problem, "description": "Any failure"}}}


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
