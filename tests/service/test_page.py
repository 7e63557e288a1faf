"""The page in a real browser. With SELLION_SCREENSHOTS set to a folder, the tests save what they see there."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from sellion.scans.writing import write_mesh

POSTGRES = os.environ.get("SELLION_TEST_POSTGRES")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def location(request, path):
    """The page is the same on either database, so each test runs on one: the longest on PostgreSQL, over HTTPS."""
    return request.getfixturevalue("postgres") if "markup" in request.node.name and POSTGRES else str(path)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=120_000)  # the first scan may have to wait for the compiler
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def locked(browser, client):
    """The page as it first opens. Afterwards: no script failed, and nothing was asked of another server."""
    faults, requests, home = [], [], str(client.base_url)
    with browser.new_context(
        base_url=home, viewport={"width": 1280, "height": 800}, ignore_https_errors=True
    ) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto("/")
        yield page
    assert faults == []
    assert [url for url in requests if not url.startswith((home, "data:"))] == []


@pytest.fixture
def page(locked, token, dataset):
    unlock(locked, token)
    expect(locked.locator("#desk")).to_be_visible()
    locked.set_input_files("#camera-file", dataset / "intrinsics.json")
    expect(locked.locator("#camera")).to_have_value("intrinsics.json")
    return locked


def unlock(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Unlock")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def choose(page, slot, files):
    page.set_input_files(f"#{slot} input", files)


def drop(page, *paths):
    """As from a file manager, folders too."""
    browser, box = page.context.new_cdp_session(page), page.locator("#scan .drop").bounding_box()
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": box["x"] + 20, "y": box["y"] + 20, "data": data})


def name_field(page):
    return page.get_by_label("Name", exact=True)


def photograph(page, name):
    if folder := os.environ.get("SELLION_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_only_the_token_unlocks_it(locked, token):
    unlock(locked, "wrong")
    expect(locked.locator("#unlock")).to_contain_text("not this service's token")
    expect(locked.locator("#desk")).to_be_hidden()
    photograph(locked, "locked")
    unlock(locked, token)
    expect(locked.get_by_text("Nobody is enrolled yet")).to_be_visible()
    photograph(locked, "empty")
    press(locked, "Lock")
    expect(locked.locator("#unlock")).to_be_visible()
    assert token not in locked.evaluate("JSON.stringify([sessionStorage, localStorage, location.href])")


def test_enrol_identify_and_delete_with_a_name_that_looks_like_markup(page, gallery, path_of, scan_of):
    name, verdict = "<img src=x onerror=alert(1)>/..", page.locator("#outcome .verdict strong")
    gallery.enroll("Grace Hopper", scan_of(1))
    choose(page, "scan", path_of(0))
    expect(page.locator("#scan .landmarks tbody tr")).to_have_count(12)
    expect(page.locator("#scan .view img")).to_have_js_property("naturalWidth", 360)
    name_field(page).fill(name)
    press(page, "Enrol")
    expect(verdict).to_have_text(f"Enrolled {name}")

    choose(page, "scan", [path_of(0, 1), path_of(0, 2)])
    expect(verdict).to_have_count(0)
    press(page, "Verify")
    expect(verdict).to_have_text(f"This is {name}")
    press(page, "Identify")
    expect(verdict).to_have_text(name)
    expect(page.locator("#people bdi")).to_have_text([name, "Grace Hopper"])
    expect(page.locator("img[src=x]")).to_have_count(0)
    photograph(page, "identified")

    for answer, left in (("Cancel", 2), ("Delete", 1)):
        press(page, f"Delete {name}")
        press(page.locator("dialog"), answer)
        expect(page.locator("#people li")).to_have_count(left)
        assert len(gallery.people()) == left
    press(page, "Identify")
    expect(verdict).to_have_text("Unknown")


def test_a_conflict_is_enrolled_only_if_the_user_insists(page, gallery, path_of, scan_of):
    gallery.enroll("Ada", scan_of(0))
    choose(page, "scan", path_of(0, 1))
    name_field(page).fill("Eve")
    for answer, outcome, people in (
        ("Cancel", "Not enrolled: Eve", {"Ada"}),
        ("Enrol anyway", "Enrolled Eve", {"Ada", "Eve"}),
    ):
        press(page, "Enrol")
        expect(page.locator("dialog")).to_be_visible()
        photograph(page, "conflict")
        press(page.locator("dialog"), answer)
        expect(page.locator("#outcome .verdict strong")).to_have_text(outcome)
        assert set(gallery.people()) == people


def test_two_scans_give_a_decision_and_a_map_in_mm(page, path_of):
    page.get_by_role("link", name="Compare").click()
    choose(page, "scan-a", path_of(0))
    for other, decision in ((0, "Same person"), (1, "No match")):
        choose(page, "scan-b", path_of(other, 1))
        expect(page.locator("#difference .verdict strong")).to_have_text(decision)
        expect(page.locator("#difference img")).to_have_js_property("naturalWidth", 360)
        expect(page.locator(".legend")).to_contain_text("+4 mm")
        expect(page.locator("#difference .tiles")).to_contain_text(re.compile(r"Half within\d\.\d\d mm"))
        photograph(page, f"compared-{other}")


def test_a_dropped_depth_image_waits_for_its_calibration(locked, token, path_of, dataset):
    locked.set_viewport_size({"width": 390, "height": 800})
    locked.emulate_media(color_scheme="dark")
    unlock(locked, token)
    expect(locked.locator("#desk")).to_be_visible()
    drop(locked, path_of(0))
    expect(locked.locator("#scan .verdict")).to_contain_text("calibration")
    expect(locked.locator("#identify")).to_be_disabled()
    photograph(locked, "phone-refused")
    drop(locked, dataset / "intrinsics.json")
    expect(locked.locator("#identify")).to_be_enabled()
    assert locked.evaluate("document.documentElement.scrollWidth") == 390
    photograph(locked, "phone")


def test_the_reference_lists_the_routes_and_their_fields(locked):
    locked.get_by_role("link", name="API").click()
    expect(locked.locator("h2")).to_have_count(18)
    expect(locked.locator("section", has_text="POST /v1/verify")).to_contain_text("The false match rate to decide at")
    photograph(locked, "reference")


def test_an_answer_goes_with_its_name_and_its_person(page, gallery, path_of, scan_of):
    verdict = page.locator("#outcome .verdict")
    for name, person in (("Ada", 0), ("Bo", 1), ("Cy", 2)):
        gallery.enroll(name, scan_of(person))
    choose(page, "scan", path_of(0, 1))
    name_field(page).fill("Ada")
    name_field(page).press("Enter")
    expect(verdict).to_contain_text(re.compile(r"This is AdaScore [\d.]+, which reaches the [\d.]+ that a match needs"))
    name_field(page).fill("")
    expect(verdict).to_have_count(0)
    name_field(page).press("Enter")
    expect(page.locator(".candidates td:last-child")).to_have_text(["Enough", "Too low", "Too low"])
    assert not re.search("1 in |likely", page.inner_text("main"))
    press(page, "Delete Ada")
    press(page.locator("dialog"), "Delete")
    expect(page.get_by_label("Scans of Bo")).to_be_focused()
    expect(verdict).to_have_count(0)

    name_field(page).fill("Ada")
    name_field(page).press("Enter")
    expect(verdict).to_contain_text("If this is someone new, press Enrol")
    expect(name_field(page)).to_be_focused()  # a second Enter must not enrol a stranger
    press(page, "Enrol")
    expect(verdict).to_contain_text("Enrolled Ada")
    press(page, "Identify")
    expect(verdict).to_contain_text("reaches")
    gallery.delete("Ada")  # at another desk
    page.evaluate("window.dispatchEvent(new Event('focus'))")
    expect(verdict).to_have_count(0)


def test_a_double_click_enrols_once(page, path_of):
    sent = []
    page.on("request", lambda request: request.url.endswith("/enroll") and sent.append(request))
    choose(page, "scan", path_of(0))
    name_field(page).fill("Ada")
    page.locator("#enroll").dblclick()
    expect(page.locator("#outcome .verdict")).to_contain_text("Enrolled Ada")
    page.locator("#enroll").click(force=True)
    expect(page.locator("#people li")).to_have_count(1)
    assert len(sent) == 1 and "Enrolled Ada" in page.inner_text("#outcome")


def test_an_enrolment_that_fails_after_the_next_scan_came_is_told_beside_its_own_face(page, gallery, path_of, scan_of):
    gallery.enroll("Ada", scan_of(0))
    choose(page, "scan", path_of(0, 1))
    name_field(page).fill("Eve")
    first = page.get_attribute("#scan .view img", "src")
    with gallery.store.transaction(write=True):
        press(page, "Enrol")
        choose(page, "scan", path_of(1))
        expect(page.locator("#scan .view img")).not_to_have_attribute("src", first)
    expect(page.locator("#earlier")).to_contain_text("Not enrolled: EveThis face is already enrolled as 'Ada'")
    expect(page.locator("#earlier img")).to_have_attribute("src", first)
    expect(page.locator("dialog")).to_be_hidden()
    photograph(page, "earlier")


def test_names_are_found_renamed_and_their_scans_deleted(page, gallery, faces):
    for name, face in (("Zoë", 2), ("José García", 0), ("José García", 1), ("ada", 4)):
        gallery.enroll(name, faces[face])
    page.reload()
    expect(page.locator("#people bdi")).to_have_text(["ada", "José García", "Zoë"])
    page.get_by_label("Find a name").fill("garcia jose")
    expect(page.locator("#people bdi")).to_have_text(["José García"])
    press(page, "Scans of José García")
    expect(page.locator(".scans .line")).to_have_count(2)
    photograph(page, "scans")
    press(page, "Delete scan 2 of José García")
    press(page.locator("dialog"), "Delete")
    expect(page.get_by_label("Scans of José García")).to_have_text("1 scan")
    press(page, "Rename José García")
    page.keyboard.type("José María García\n")
    expect(page.get_by_label("Scans of José María García")).to_be_focused()
    assert [scan.id for scan in gallery.scans("José María García")] == [3]


def test_folders_recordings_and_textured_meshes_just_work(page, cohort, dataset, path_of, tmp_path):
    frames, mesh = tmp_path / "visit", tmp_path / "mesh"
    for folder in (frames / "depth", frames / "color", mesh):
        folder.mkdir(parents=True)
    for visit in range(3):
        shutil.copy(path_of(0, visit), frames / "depth")
        Image.new("RGB", (64, 48)).save(frames / "color" / f"{visit}.png")
    shutil.copy(dataset / "intrinsics.json", frames)
    (frames / "a-note.json").write_text('{"operator": ')
    drop(page, frames)
    expect(page.locator("#scan .notice")).to_have_text("3 frames used.")

    write_mesh(mesh / "head.obj", cohort.head(0), cohort.people.heads.triangles)
    (mesh / "head.mtl").write_text("newmtl skin\nmap_Kd head.jpg\n")
    for name in ("head.jpg", "bumps.png"):
        Image.new("RGB", (8, 8)).save(mesh / name)
    drop(page, *mesh.iterdir())
    expect(page.locator("#scan .file")).to_have_text("2 files")
    expect(page.locator("#scan .tiles")).to_contain_text("Unitmm")

    for refuse in (lambda file: drop(page, file), lambda file: page.set_input_files("#camera-file", file)):
        refuse(frames / "a-note.json")
    expect(page.locator("#scan .refusal")).to_contain_text("neither a scan nor a calibration")
    expect(page.locator("#camera-outcome")).to_contain_text("The earlier calibration stays in use")
    first, *rest = (Image.fromarray(np.asarray(Image.open(path_of(0, visit)))) for visit in range(4))
    first.save(tmp_path / "walk.tif", save_all=True, append_images=rest)
    drop(page, tmp_path / "walk.tif")
    expect(page.locator("#scan .notice")).to_have_text("4 frames used.")


def test_a_desk_key_sees_what_it_may_do_and_its_removal_clears_the_page(locked, gallery, faces):
    gallery.enroll("Ada", faces[0])
    unlock(locked, gallery.keys.add("door", "door"))
    expect(locked.locator("#unlock")).to_contain_text("needs a desk or admin key")
    unlock(locked, gallery.keys.add("desk", "desk"))
    expect(locked.locator("#people button")).to_have_text(["1 scan"])
    expect(locked.locator("#tabs")).to_be_hidden()
    gallery.keys.remove("desk")
    locked.get_by_label("Find a name").fill("a")
    expect(locked.locator("#unlock")).to_contain_text("Your token no longer works")
    assert "Ada" not in locked.content()


def test_a_small_phone_shows_the_face_and_its_answer_together(page, gallery, path_of, scan_of):
    gallery.enroll("Augusta Ada King-Noel, Countess of Lovelace", scan_of(0))
    page.set_viewport_size({"width": 320, "height": 568})
    choose(page, "scan", path_of(0, 1))
    expect(page.locator("#identify")).to_be_focused()
    page.keyboard.press("Enter")
    for part in ("img", ".verdict"):
        expect(page.locator(f"#outcome .answer {part}")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#scan .landmarks")).to_be_hidden()
    expect(page.locator("#people li")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    photograph(page, "small-phone")
