import numpy as np
import pytest
import tifffile

from sellion.scans.writing import write_intrinsics


@pytest.fixture
def record(doorway, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_intrinsics("intrinsics.json", doorway.camera, 400, 300, 1000)

    def record(name, frames):
        tifffile.imwrite(
            name, np.array([frame.points[..., 2] for frame in frames], np.uint16), photometric="minisblack"
        )
        return name

    return record


def test_each_arrival_is_one_line(sellion_command, record, doorway):
    status, out, _ = sellion_command("watch", record("ada.tif", doorway.sweep(0)), "--enroll", "Ada")
    assert status == 0 and "enrolled as Ada [" in out
    door = record("door.tif", doorway.stay(0, 9) + doorway.empty(9) + doorway.stay(1, 9))
    status, lines, errors = sellion_command("watch", door, "--json")
    assert status == 1 and [(line["frame"], line["person"]) for line in lines] == [(4, "Ada"), (22, None)]
    assert lines[0]["frames"] == {"used": 5, "unused": {}}
    assert errors.splitlines()[:3] == ["sellion: Hold still.", "sellion: Thank you.", "sellion: Nobody there."]


def test_with_no_decision_it_fails_and_says_why(sellion_command, record, doorway):
    status, [line], _ = sellion_command("watch", record("a.tif", doorway.stay(0, 6)), "--enroll", "Ada", "--json")
    assert (status, line["reason"]) == (3, "no_face") and "to your left" in line["error"]
    assert sellion_command("watch", "a.tif")[0] == 2  # no gallery was made
    assert sellion_command("watch", "a.tif", "--region", "1,2,x")[0] == 2


def test_a_recording_is_a_burst_wherever_a_scan_is_taken(sellion_command, record, doorway):
    ada, again = record("ada.tif", doorway.empty(1) + doorway.stay(0, 4)), record("again.tif", doorway.stay(0, 2))
    commands = [
        ("enroll", ada, "--person", "Ada"),
        ("verify", ada, "--person", "Ada"),
        ("identify", ada),
        ("compare", ada, again),
        ("inspect", ada),
        ("register", ada, "--out", "meshes"),
    ]
    for command in commands:
        status, [line], _ = sellion_command(*command, "--json")
        assert (status, line["frames"]) == (0, {"used": 4, "unused": {"no_face": 1}})
    assert "[4 of 5 frames used, 1 no_face] [2 of 2 frames used]" in sellion_command("compare", ada, again)[1]
    assert "[6 of 7 frames used" in sellion_command("identify", ada, again, "--together")[1]
