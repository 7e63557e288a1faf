"""The routes, and the roles that may call each. Their docstrings are the API's reference."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from sellion import __version__
from sellion.gallery.gallery import Gallery
from sellion.gallery.keys import Key
from sellion.gallery.roles import Role
from sellion.live.hints import Hint
from sellion.results import DEFAULT_FMR, DEFAULT_FPIR
from sellion.service import forms, jobs, metrics, replies, upkeep
from sellion.service.access import forbidden
from sellion.service.gate import Rule
from sellion.service.runtime import Runtime, run_on

F = TypeVar("F", bound=forms.Form)
R = TypeVar("R")
Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])

_ADMIN, _DESK, _DOOR = (Role.ADMIN,), (Role.ADMIN, Role.DESK), (Role.ADMIN, Role.DESK, Role.DOOR)
_HINTS: dict[bool, dict[str, Any]] = {  # by whether there was a match
    True: {"hint": Hint.DONE, "sentence": Hint.DONE.sentence},
    False: {"hint": "not_recognised", "sentence": "Not recognised."},
}
_FAILURES: dict[int | str, dict[str, Any]] = {"default": {"model": replies.Problem, "description": "Any failure"}}


class Routes:
    """Adds the routes to an app. `rules` then has what the gate must know of each."""

    def __init__(self, app: FastAPI, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime
        self.rules: dict[str, Rule] = {}
        self._add_decisions()
        self._add_people()
        self._add_upkeep()

    def _add_decisions(self) -> None:
        runtime, route, gallery, deciding = self._runtime, self._route, self._runtime.gallery, self._runtime.deciding
        probe_of = partial(jobs.probe_of, runtime.extractors)

        @route("/v1/identify", _DOOR, forms.IdentifyForm)
        async def identify(request: Request) -> replies.Search:
            """Who is this? One face against everyone in the gallery."""
            caller = request.state.caller

            def job(form: forms.IdentifyForm) -> replies.Search:
                if caller.role == Role.DOOR:
                    runtime.access.require_unslowed(caller)  # again, since many uploads may have begun at once
                    if form.fpir > DEFAULT_FPIR:
                        raise forbidden(caller, f"decide at an fpir above {DEFAULT_FPIR}")
                return jobs.identify(gallery, form, probe_of(form))

            found = await _on_form(request, forms.IdentifyForm, deciding, job)
            is_match = found.person is not None
            await runtime.decided(caller, "identify", found.person, is_match)
            if caller.role == Role.DOOR:
                return replies.Search(person=found.person, frames=found.frames, **_HINTS[is_match])
            return found

        @route("/v1/verify", _DOOR, forms.VerifyForm)
        async def verify(request: Request) -> replies.Decision:
            """Is this who they claim to be? One face against one enrolled person."""
            caller = request.state.caller

            def job(form: forms.VerifyForm) -> tuple[str, replies.Decision]:
                if caller.role != Role.DOOR:
                    return form.person, jobs.verify(gallery, form, probe_of(form))
                runtime.access.require_unslowed(caller)
                if form.fmr > DEFAULT_FMR:
                    raise forbidden(caller, f"decide at an fmr above {DEFAULT_FMR}")
                decision = jobs.verify_at_door(gallery, form, probe_of(form))
                return form.person, decision.model_copy(update=_HINTS[decision.match])

            person, decision = await _on_form(request, forms.VerifyForm, deciding, job)
            await runtime.decided(caller, "verify", person, decision.match)
            return decision

        @route("/v1/compare", _ADMIN, forms.CompareForm)
        async def compare(request: Request) -> replies.MappedDecision:
            """Are these the same person? Nothing is stored."""
            return await _on_form(request, forms.CompareForm, deciding, partial(jobs.compare, gallery.recognizer))

        @route("/v1/inspect", _DESK, forms.InspectForm)
        async def inspect(request: Request) -> replies.Inspection:
            """The face in a scan: its pose, quality and landmarks. Nothing is stored."""
            return await _on_form(request, forms.InspectForm, deciding, partial(jobs.inspect, gallery.recognizer))

        @route("/v1/calibration", _DESK, forms.CalibrationForm)
        async def calibration(request: Request) -> replies.Calibration:
            """Is this a calibration? It is refused if not. Nothing is stored."""
            return await _on_form(request, forms.CalibrationForm, deciding, jobs.calibration)

    def _add_people(self) -> None:
        route, gallery = self._route, self._runtime.gallery

        @route("/v1/enroll", _DESK, forms.EnrollForm, changes=True)
        async def enroll(request: Request) -> replies.Enrolled:
            """Stores scans under a name, and says how many were new. Only an admin key may `force`."""
            return await self._wait(request, forms.EnrollForm, jobs.enroll)

        @route("/v1/people", _DESK, takes_query=True)
        async def people(request: Request) -> replies.People:
            """Everyone in the gallery, in order, with how many scans each has. `?offset=0&limit=100` gives a page."""
            form = forms.PageForm.of(request.query_params)
            return await run_on(self._runtime.waiting, upkeep.people, gallery, form, request.state.caller)

        @route("/v1/people", _DESK, forms.SearchForm)
        async def search_people(request: Request) -> replies.People:
            """As `GET /v1/people`, for those whose names hold some words."""
            return await self._wait(request, forms.SearchForm, upkeep.people)

        @route("/v1/scans", _DESK, forms.PersonForm)
        async def scans(request: Request) -> replies.Scans:
            """A person's scans, with the id, date and quality of each."""
            return await self._wait(request, forms.PersonForm, upkeep.scans)

        @route("/v1/rename", _ADMIN, forms.RenameForm, changes=True)
        async def rename(request: Request) -> replies.Named:
            """Gives a person another name."""
            return await self._wait(request, forms.RenameForm, upkeep.rename)

        @route("/v1/delete", _ADMIN, forms.DeleteForm, changes=True)
        async def delete(request: Request) -> replies.Person:
            """Erases a person and all their scans, or one scan. The name goes with the last."""
            return await self._wait(request, forms.DeleteForm, upkeep.delete)

    def _add_upkeep(self) -> None:
        runtime, route = self._runtime, self._route

        @route("/v1/key", _DESK)
        async def own_key(request: Request) -> replies.Key:
            """The key that this request was made with."""
            return upkeep.described(request.state.caller)

        @route("/v1/keys", _ADMIN)
        async def keys() -> replies.Keys:
            """Every key, without its secret."""
            return await run_on(runtime.waiting, upkeep.keys, runtime.gallery)

        @route("/v1/keys/add", _ADMIN, forms.NewKeyForm, changes=True)
        async def add_key(request: Request) -> replies.NewKey:
            """Makes a key. Its secret can't be shown again."""
            return await self._wait(request, forms.NewKeyForm, upkeep.add_key)

        @route("/v1/keys/remove", _ADMIN, forms.KeyForm, changes=True)
        async def remove_key(request: Request) -> replies.Key:
            """Revokes a key, at once and on every server."""
            return await self._wait(request, forms.KeyForm, upkeep.remove_key)

        @route("/v1/audit", _ADMIN, takes_query=True)
        async def audit(request: Request) -> replies.Audit:
            """The last 1,000 entries of the audit trail, the oldest first. `?before=ID&limit=100` gives others."""
            form = forms.AuditForm.of(request.query_params)
            return await run_on(runtime.waiting, upkeep.audit, runtime.gallery, form)

        @route("/metrics", (*_DESK, Role.METRICS), response_class=PlainTextResponse)
        async def prometheus() -> Response:
            """This server's counts and times, in Prometheus's text format."""
            return Response(await run_on(runtime.waiting, runtime.metrics.text), media_type=metrics.MEDIA_TYPE)

        @self._app.get("/health", responses=_FAILURES)
        async def health() -> replies.Health:
            """Status 200 if the gallery can be read, or else 503. It needs no token, and answers under any load."""
            await runtime.require_health()
            return replies.Health(status="ok", version=__version__)

    def _route(
        self,
        path: str,
        roles: tuple[Role, ...],
        form: type[forms.Form] | None = None,
        *,
        changes: bool = False,
        takes_query: bool = False,
        **options: Any,
    ) -> Callable[[Endpoint], Endpoint]:
        """A POST if it has a form, or else a GET."""
        method = "POST" if form else "GET"
        self.rules[f"{method} {path}"] = Rule(roles, changes, takes_query)
        extra: dict[str, Any] = {"security": [{"token": []}], "x-roles": list(roles)}
        if form:
            content = {"multipart/form-data": {"schema": form.model_json_schema()}}
            extra["requestBody"] = {"required": True, "content": content}
        return self._app.api_route(path, methods=[method], openapi_extra=extra, responses=_FAILURES, **options)

    def _wait(self, request: Request, kind: type[F], job: Callable[[Gallery, F, Key], R]) -> Awaitable[R]:
        gallery, caller = self._runtime.gallery, request.state.caller
        return _on_form(request, kind, self._runtime.waiting, lambda form: job(gallery, form, caller))


# FastAPI's own form parameters would study their annotations anew for each request, in the one event loop.
async def _on_form(request: Request, kind: type[F], threads: Executor, job: Callable[[F], R]) -> R:
    async with request.form() as fields:
        return await run_on(threads, job, kind.of(fields))
