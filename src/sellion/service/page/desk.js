// The page: unlocking it, and the decisions that it asks the service for.

import { call, Outcome, session } from "./api.js";
import { byId, confirmed, counted, make, nameOf, picture, table, verdict } from "./elements.js";
import { loadPeople, refreshPeople } from "./people.js";
import { Slot } from "./slot.js";

const unlocking = new Outcome(byId("unlock-outcome"));
const outcome = new Outcome(byId("outcome"));
const difference = new Outcome(byId("difference"));
const scan = new Slot(byId("scan"), scanChanged);
const [a, b] = ["scan-a", "scan-b"].map((id) => new Slot(byId(id), compare));

function odds(fmr) {
  if (fmr > 0.5) return "likely";
  const compact = { notation: fmr < 1e-6 ? "compact" : "standard", compactDisplay: "long" };
  return `1 in ${Math.round(1 / fmr).toLocaleString("en", { maximumSignificantDigits: 2, ...compact })}`;
}

function evidence({ score, fmr }) {
  const [share, verb] = fmr > 0.5 ? ["Most", "score"] : [`About ${odds(fmr)}`, "scores"];
  return `Score ${score.toFixed(2)}. ${share} pairs of different people ${verb} this high.`;
}

function ofFrames(...bursts) {
  return bursts.filter(Boolean).map(({ used, unused }) => {
    const reasons = Object.entries(unused).map(([reason, count]) => `${count} ${reason.replaceAll("_", " ")}`);
    return make("p.hint", `${counted(used, "frame")} used.${reasons.length ? ` Left out: ${reasons.join(", ")}.` : ""}`);
  });
}

function scanChanged() {
  byId("actions").disabled = !scan.usable;
  outcome.show(make("p.hint", scan.usable ? "Search everyone, or give a name." : "Drop in a scan to begin."));
}

// Others may share the gallery, so its list is read again after each use.
const decide = (failureTitle, job) => outcome.of(failureTitle, job).then(refreshPeople);

async function identify() {
  const { person, candidates, frames } = await call("identify", { scan: scan.files, ...scan.reading });
  const rows = candidates.map((each) => [nameOf(each.person), each.score.toFixed(2), odds(each.fmr)]);
  return [
    person === null
      ? verdict("bad", "Unknown", "This face matches nobody who is enrolled.")
      : verdict("good", nameOf(person), evidence(candidates.find((each) => each.person === person))),
    ...(rows.length ? [table("numbers.candidates", ["Most alike", "Score", "By chance"], rows)] : []),
    ...ofFrames(frames),
  ];
}

async function verify(person) {
  const result = await call("verify", { person, scan: scan.files, ...scan.reading });
  const title = make("span", result.match ? "This is " : "This is not ", nameOf(person));
  return [verdict(result.match ? "good" : "bad", title, evidence(result)), ...ofFrames(result.frames)];
}

async function enroll(person) {
  const fields = { person, scan: scan.files, ...scan.reading };
  const { scans, created, frames } = await call("enroll", fields).catch(async (error) => {
    if (error.reason !== "conflict") throw error;
    const cause = error.message.slice(0, error.message.lastIndexOf(";"));
    error.message = `${cause[0].toUpperCase()}${cause.slice(1)}. Check the name.`;
    if (!(await confirmed(["Enrol as ", nameOf(person), " anyway?"], error.message, "Enrol anyway"))) throw error;
    return call("enroll", { ...fields, force: true });
  });
  const title = make("span", created ? "Enrolled " : scans ? "Added to " : "Already enrolled: ", nameOf(person));
  const stored = scans ? `${counted(scans, "scan")} stored.` : "This scan was stored before.";
  return [verdict("plain", title, stored), ...ofFrames(frames)];
}

function compare() {
  if (!a.usable || !b.usable) return difference.show(make("p.hint", "Drop in two scans to compare them."));
  difference.of("Not compared", async () => {
    const fields = { a: a.files, b: b.files, ...a.reading, camera_b: b.reading.camera, picture: true };
    const result = await call("compare", fields);
    const limit = result.difference.limit_mm;
    const ticks = [`−${limit} mm`, `−${limit / 2}`, "0", `+${limit / 2}`, `+${limit} mm`];
    const spread = (kind, texts) => make(`div.spread.${kind}`, ...texts.map((text) => make("span", text)));
    return [
      make(
        "figure",
        picture(result.difference.picture, "Face A, coloured by its distance from face B"),
        make(
          "figcaption.legend",
          make("div.ramp"),
          spread("ticks", ticks),
          spread("hint", ["B lies behind A", "B stands out"]),
          make("div.hint.unseen", "Not seen in both scans"),
        ),
      ),
      verdict(result.match ? "good" : "bad", result.match ? "Same person" : "No match", evidence(result)),
      ...ofFrames(result.frames, result.frames_b),
    ];
  });
}

function showTab() {
  const current = location.hash === "#compare" ? "#compare" : "#recognise";
  for (const link of byId("tabs").children) {
    link.ariaCurrent = link.hash === current ? "page" : null;
    byId(link.hash.slice(1)).hidden = link.hash !== current;
  }
}

function setLocked(locked) {
  byId("unlock").hidden = !locked;
  for (const id of ["desk", "tabs", "lock"]) byId(id).hidden = locked;
  if (locked) byId("token").focus();
}

function unlock(token) {
  session.token = token;
  unlocking.of("Still locked", async () => {
    await loadPeople().catch((error) => {
      setLocked(true);
      throw error.reason === "unauthorized" ? new Error("That is not this service's token. Copy it again.") : error;
    });
    byId("token").value = "";
    setLocked(false);
    return [];
  });
}

session.onRefused = () => {
  session.token = "";
  setLocked(true);
};
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  unlock(byId("token").value.trim());
};
byId("lock").onclick = () => {
  session.token = "";
  location.reload(); // which also drops the faces and names on the page
};
byId("identify").onclick = () => decide("Not identified", identify);
byId("claim").onsubmit = (event) => {
  event.preventDefault();
  const person = byId("person").value.trim();
  if (event.submitter.id === "enroll") decide("Not enrolled", () => enroll(person));
  else decide("Not verified", () => verify(person));
};
byId("tabs").onclick = (event) => {
  event.preventDefault(); // following the link would scroll the bar out of sight
  history.replaceState(null, "", event.target.hash);
  showTab();
};
window.onhashchange = showTab;

showTab();
scanChanged();
compare();
if (session.token) unlock(session.token);
else setLocked(true);
