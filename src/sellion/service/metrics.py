"""What Prometheus is told: counts and times, and never a name."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from sellion.errors import GalleryError
from sellion.gallery.store import Store

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store, self._registry = store, (registry := CollectorRegistry())
        ProcessCollector(registry=registry)
        self._requests = Counter("sellion_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram("sellion_request_seconds", "Time to answer.", ["route"], registry=registry)
        self._decisions = Counter("sellion_decisions", "Decisions made.", ["route", "outcome"], registry=registry)
        self._up = Gauge("sellion_gallery_up", "1 if the gallery can be read.", registry=registry)
        self._people = Gauge("sellion_people", "People in the gallery.", registry=registry)
        self._scans = Gauge("sellion_scans", "Scans in the gallery.", registry=registry)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def decided(self, route: str, outcome: str) -> None:
        self._decisions.labels(route, outcome).inc()

    def text(self) -> bytes:
        try:
            with self._store.transaction(timeout=1) as records:
                self._people.set(records.people_count)
                self._scans.set(records.scan_count)
            self._up.set(1)
        except GalleryError:
            self._up.set(0)
            for unknown in (self._people, self._scans):
                unknown.set(float("nan"))
        return generate_latest(self._registry)
