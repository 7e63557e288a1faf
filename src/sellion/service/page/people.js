// The list of enrolled people, and of each one's scans.

import { mm, percent } from "./answers.js";
import { call, Outcome, session } from "./api.js";
import { button, byId, confirmed, counted, make, nameOf, verdict } from "./elements.js";

const PAGE = 100;
const outcome = new Outcome(byId("people-outcome"));
let limit = PAGE;
let turn = 0;
let opened = null; // whose scans are on show

export const people = { onChange() {}, onRefresh() {} };

export async function loadPeople() {
  const [search, own] = [byId("filter").value.trim(), ++turn];
  const { people: found, total } = await call("people", { search, limit });
  const isOpen = found.some(({ person }) => person === opened);
  const scans = isOpen ? (await call("scans", { person: opened })).scans : [];
  if (own !== turn) return;
  const focused = document.activeElement.ariaLabel;
  byId("people").replaceChildren(...found.map((each) => entry(each, each.person === opened ? scans : null)));
  if (focused) labelled(focused)?.focus();
  byId("count").textContent = total.toLocaleString("en");
  byId("filter").hidden = !total && !search && document.activeElement !== byId("filter");
  byId("more").hidden = found.length === total;
  byId("people-note").textContent = total ? "" : search ? "No name holds those words." : "Nobody is enrolled yet.";
}

export const refreshPeople = () =>
  loadPeople().then(
    () => outcome.element.querySelector(".stale")?.remove(),
    (error) => outcome.show(make("p.hint.stale", `This list may be out of date. ${error.message}`)),
  );

const labelled = (label) => [...byId("people").querySelectorAll("button")].find((each) => each.ariaLabel === label);

function entry({ person, scans: count }, scans) {
  const toggle = button("quiet", counted(count, "scan"), `Scans of ${person}`, () => {
    opened = opened === person ? null : person;
    refreshPeople();
  });
  toggle.ariaExpanded = String(scans !== null);
  const actions = [
    button("quiet", "Rename", `Rename ${person}`, () => rename(person)),
    button("quiet.erase", "Delete", `Delete ${person}`, () => erase(person, count)),
  ];
  const line = make("div.line", nameOf(person), toggle, ...(session.isAdmin ? actions : []));
  return make("li", line, make("div.scans", ...(scans ?? []).map((scan) => scanLine(person, scan, count))));
}

function scanLine(person, { id, date, quality }, count) {
  const when = date ? new Date(date).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "Date unknown";
  const facts = quality ? `coverage ${percent(quality.coverage)}, noise ${mm(quality.noise_mm)}` : "damaged";
  const remove = button("quiet.erase", "Delete", `Delete scan ${id} of ${person}`, async () => {
    const detail = `${when}. This can't be undone.${count > 1 ? "" : " It is their only scan, so their name goes too."}`;
    if (!(await confirmed(["Delete this scan of ", nameOf(person), "?"], [detail], "Delete"))) return;
    change("Not deleted", "delete", { person, scan: id }, person);
  });
  return make("div.line", make("span.hint", `Scan ${id}, ${when}: ${facts}`), ...(session.isAdmin ? [remove] : []));
}

async function erase(person, count) {
  const detail = `This erases their name and ${counted(count, "scan")}, and can't be undone.`;
  if (await confirmed(["Delete ", nameOf(person), "?"], [detail], "Delete")) change("Not deleted", "delete", { person });
}

async function rename(person) {
  const field = Object.assign(make("input"), { value: person, ariaLabel: "New name", required: true });
  if (!(await confirmed(["Rename ", nameOf(person)], [field], "Rename"))) return;
  const name = field.value.trim();
  change("Not renamed", "rename", { person, name }, name);
}

// Afterwards the focus is on `next`, or else on whoever now has the person's place in the list.
async function change(failureTitle, route, fields, next) {
  const place = [...byId("people").children].indexOf(labelled(`Scans of ${fields.person}`)?.closest("li"));
  outcome.show();
  people.onChange();
  await call(route, fields).catch((error) => outcome.show(verdict("warning", failureTitle, error.message)));
  people.onChange();
  await refreshPeople();
  const rows = byId("people").children;
  const neighbour = rows[Math.min(place, rows.length - 1)]?.querySelector("button");
  (labelled(`Scans of ${next}`) ?? neighbour ?? byId("people-title")).focus();
}

byId("filter").oninput = () => {
  limit = PAGE;
  refreshPeople();
};
byId("more").onclick = () => {
  limit += PAGE;
  refreshPeople();
};
window.onfocus = () => byId("desk").hidden || refreshPeople().then(people.onRefresh);
