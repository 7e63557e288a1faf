"""The page in a real browser. With SELLION_SCREENSHOTS set to a folder, the tests save what they see there."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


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
    with browser.new_context(base_url=home, viewport={"width": 1280, "height": 800}) as context:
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
    return locked


def unlock(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Unlock")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def choose(page, slot, files):
    page.set_input_files(f"#{slot} input", files)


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
    page.get_by_label("Name", exact=True).fill(name)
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
    page.get_by_label("Name", exact=True).fill("Eve")
    for answer, outcome, people in (
        ("Cancel", "Not enrolled", {"Ada"}),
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
        photograph(page, f"compared-{other}")


def test_a_dropped_depth_image_waits_for_its_calibration(locked, token, path_of, dataset):
    def drop(path):
        locked.evaluate("window.carrier = Object.assign(document.createElement('input'), {type: 'file'})")
        locked.evaluate_handle("carrier").as_element().set_input_files(path)
        transfer = locked.evaluate_handle("{const t = new DataTransfer(); t.items.add(carrier.files[0]); t}")
        locked.dispatch_event("#scan", "drop", {"dataTransfer": transfer})

    locked.set_viewport_size({"width": 390, "height": 800})
    locked.emulate_media(color_scheme="dark")
    unlock(locked, token)
    drop(path_of(0))
    expect(locked.locator("#scan .verdict")).to_contain_text("calibration")
    expect(locked.locator("#identify")).to_be_disabled()
    photograph(locked, "phone-refused")
    drop(dataset / "intrinsics.json")
    expect(locked.locator("#identify")).to_be_enabled()
    assert locked.evaluate("document.documentElement.scrollWidth") == 390
    photograph(locked, "phone")


def test_the_reference_lists_the_routes_and_their_fields(locked):
    locked.get_by_role("link", name="API").click()
    expect(locked.locator("h2")).to_have_count(8)
    expect(locked.locator("section", has_text="POST /v1/verify")).to_contain_text("The false match rate to decide at")
    photograph(locked, "reference")
