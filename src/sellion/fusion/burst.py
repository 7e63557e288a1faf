"""From the views of a burst to one face, and never to a blend of two people."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sellion.errors import NoFaceError
from sellion.fusion.following import Follower
from sellion.fusion.likeness import Group, Likeness, likeness_of
from sellion.fusion.surfaces import fused, realigned
from sellion.fusion.views import COARSEST, View, coarseness
from sellion.geometry.rigid import apply
from sellion.model.model import Model
from sellion.registration.face import Face
from sellion.registration.fit import fit
from sellion.registration.quality import MOST_TURNED_DEGREES, face_odds, too_far, too_near, turned_away
from sellion.results import Frames
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN

_MOST_POINTS = 8_000_000  # kept of one burst; of a longer one, every second frame, or fourth, and so on
_LEAST_FACE_ODDS = -8.0  # low, since the finder has vouched for the face already
SQUARE_ENOUGH_DEGREES = 50.0  # a view turned further adds more error than it does face
_STRAYS = 2  # frames of someone else, at most, that are dropped rather than refused


class Burst:
    """Gathers the frames of one person, one at a time, in bounded memory."""

    def __init__(self, model: Model) -> None:
        self._model, self._follower = model, Follower(model)
        self._views: list[View] = []
        self._seen, self._every, self._points = 0, 1, 0
        self._alone: Face | None = None  # while one frame is all there is, its own face

    def __len__(self) -> int:
        return self._seen

    @staticmethod
    def takes(frame: object) -> bool:
        """Whether this is a frame as a sensor gave it, or the face found in one."""
        scan = frame.scan if isinstance(frame, Face) and not frame.by_landmarks else frame
        return isinstance(scan, Scan) and len(scan.shape) == 2 and scan.triangles is None and scan.unit != UNKNOWN

    def add(self, frame: Scan | Face) -> None:
        """Raises NoFaceError for a frame that can't be used."""
        earlier = self._follower.found
        view = self._follower.take(frame) if isinstance(frame, Face) else self._follower.see(frame)
        if view.turned_degrees > MOST_TURNED_DEGREES:
            raise turned_away()
        if view.is_clipped:
            raise too_near()
        is_own = self._follower.found is not earlier
        self._alone = self._follower.found if is_own and not self._seen else None
        if self._seen % self._every == 0:
            self._views.append(view)
            self._points += len(view.points) + view.rough.z.size
        self._seen += 1
        if self._points > _MOST_POINTS and len(self._views) > 1:
            self._views, self._every, self._points = self._views[::2], 2 * self._every, self._points // 2

    def face(self) -> Face:
        if self._alone:
            return replace(self._alone, frames=Frames(1))
        limit = max(SQUARE_ENOUGH_DEGREES, min(view.turned_degrees for view in self._views) + 15)
        views = [view for view in self._views if view.turned_degrees <= limit]
        _require_near(views)  # or else their noise would part them, as if they showed several people
        clusters = clustered(self._model, views, self._follower.size)
        require_one_person(len(clusters.kept), len(clusters.others))
        unused = Counter(someone_else=len(clusters.others), unlike=len(clusters.unlike))
        unused.update(turned=len(self._views) - len(views), surplus=self._seen - len(self._views))
        return face_of(self._model, clusters.kept, clusters.size, Frames(len(clusters.kept), dict(+unused)))


@dataclass(frozen=True)
class Clusters:
    """The views of a burst, aligned to one another, by whom they show."""

    kept: list[View]
    unlike: list[View]  # in doubt
    others: list[View]
    size: float


def clustered(model: Model, views: Sequence[View], size: float, *, latest: bool = False) -> Clusters:
    """Splits the views where they differ most, and asks the default method whether the two sides are one person.

    If they are not, one side is kept and is asked the same: that of the `latest` view, or else the larger. Where a
    grimace may be all that parts them, it is the calmer.
    """
    kept = list(views)
    unlike: list[View] = []
    others: list[View] = []
    while True:
        kept, size = realigned(model.deformable, kept, size)
        if len(kept) == 1:
            return Clusters(kept, unlike, others, size)
        side = _split(np.array([view.identity for view in kept]))
        side = side == (side[-1] if latest else side.mean() > 0.5)
        ours, theirs = ([view for view, at in zip(kept, side, strict=True) if at == which] for which in (True, False))
        groups = Group.of(model, ours, size), Group.of(model, theirs, size)
        if (verdict := likeness_of(model, *groups)) is Likeness.SAME:
            return Clusters(kept, unlike, others, size)
        is_calmer = groups[1].expression < groups[0].expression and 3 * len(theirs) >= len(ours)
        if verdict is Likeness.UNLIKE and is_calmer and not latest:
            ours, theirs = theirs, ours
        kept = ours
        (others if verdict is Likeness.OTHER else unlike).extend(theirs)


def face_of(model: Model, views: Sequence[View], size: float, frames: Frames) -> Face:
    """The fused face, placed where the calmest of the aligned views saw it."""
    _require_near(views)
    surface, view = fused(views, size), min(views, key=lambda view: view.unrest)
    vertices, triangles = surface.heights.mesh()
    scan = Scan(apply(np.linalg.inv(view.face_from_scan), vertices), triangles, view.unit)
    scan.camera = view.camera
    found = fit(model.deformable, surface)
    if face_odds(model.face_check, found) < _LEAST_FACE_ODDS:
        raise NoFaceError("together, the frames show no face; face the camera, uncovered, and hold still")
    return Face(view.unit, found, scan, view.face_from_scan, model.reference, frames=frames)


def require_one_person(kept: int, others: int) -> None:
    if others > min(_STRAYS, kept / 2):
        raise NoFaceError("these scans don't show one person; give one person's scans at a time", "several_faces")


def _require_near(views: Sequence[View]) -> None:
    if views[0].camera and coarseness(views) > COARSEST:
        raise too_far()


def _split(identities: np.ndarray) -> np.ndarray:
    """Two means, along the first principal component."""
    centred, count = identities - identities.mean(0), len(identities)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    order, sizes = np.argsort(along, kind="stable"), np.arange(1, count)
    cut = (np.cumsum(along[order])[:-1] ** 2 / (sizes * (count - sizes))).argmax() + 1
    return np.isin(np.arange(count), order[:cut])
