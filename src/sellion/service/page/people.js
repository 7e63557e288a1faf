// The list of enrolled people.

import { call, Outcome } from "./api.js";
import { byId, confirmed, counted, make, nameOf } from "./elements.js";

const MOST_SHOWN = 100;
const outcome = new Outcome(byId("people-outcome"));
let people = [];

export async function loadPeople() {
  ({ people } = await call("people"));
  draw();
}

export const refreshPeople = () =>
  loadPeople().then(
    () => outcome.show(),
    (error) => outcome.show(make("p.hint", `This list may be out of date: ${error.message}`)),
  );

function draw() {
  const wanted = byId("filter").value.toLowerCase();
  const found = people.filter(({ person }) => person.toLowerCase().includes(wanted));
  byId("count").textContent = people.length.toLocaleString("en");
  byId("filter").hidden = people.length < 8 && !wanted;
  byId("people").replaceChildren(...found.slice(0, MOST_SHOWN).map(entry));
  let note = "";
  if (!people.length) note = "Nobody is enrolled yet.";
  else if (!found.length) note = "No name holds that text.";
  else if (found.length > MOST_SHOWN) note = `The first ${MOST_SHOWN} are shown. Type a name to find the rest.`;
  byId("people-note").textContent = note;
}

function entry({ person, scans }) {
  const button = make("button.quiet", "Delete");
  button.ariaLabel = `Delete ${person}`;
  button.onclick = async () => {
    const detail = `This erases their name and ${counted(scans, "scan")}, and can't be undone.`;
    if (!(await confirmed(["Delete ", nameOf(person), "?"], detail, "Delete"))) return;
    outcome.of("Not deleted", async () => {
      await call("delete", { person }).finally(loadPeople);
      return [];
    });
  };
  return make("li", nameOf(person), make("span.hint", counted(scans, "scan")), button);
}

byId("filter").oninput = draw;
