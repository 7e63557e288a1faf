// One scan against the gallery. An answer is taken down as soon as its scan, name or person changes.

import { answer, evidence, ofFrames, standing } from "./answers.js";
import { call, Outcome, session } from "./api.js";
import { button, byId, confirmed, counted, make, nameOf, table, verdict } from "./elements.js";
import { people, refreshPeople } from "./people.js";
import { Slot } from "./slot.js";

const outcome = new Outcome(byId("outcome"));
const slot = new Slot(byId("scan"), scanChanged);
let named = null; // whom the answer on show speaks for

function reset() {
  named = null;
  byId("actions").disabled = !slot.face;
  byId("enroll").ariaDisabled = null;
  outcome.show(make("p.hint", slot.face ? "Search everyone, or give a name." : "Drop in a scan to begin."));
}

// Enter then goes on from the new face, unless the operator is busy elsewhere on the page.
function scanChanged() {
  reset();
  const isIdle = document.activeElement === document.body || byId("scan").contains(document.activeElement);
  if (slot.face && isIdle) byId(byId("person").value ? "person" : "identify").focus({ preventScroll: true });
}

// Spaces around a name are a slip, unless someone is enrolled with them.
async function meant(typed) {
  const isEnrolled = typed !== typed.trim() && (await call("scans", { person: typed }).catch(() => false));
  return isEnrolled ? typed : typed.trim();
}

// `job` resolves to a verdict and whatever goes under it. Others may share the gallery, so its list is read again.
async function decide(failureTitle, job) {
  const { face, fields } = slot;
  named = null;
  await outcome.of(failureTitle, async (isLatest) => {
    const failed = (error) => [verdict("warning", failureTitle, error.message)];
    const [result, ...rest] = await job(fields, face, isLatest).catch(failed);
    if (isLatest()) return [answer(face, result), ...rest];
    if (job.isChange) keep(face, fields.scan[0].name, result);
    return [];
  });
  byId("outcome").querySelector(".answer")?.scrollIntoView({ block: "nearest" });
  await refreshPeople();
}

// What became of an enrolment is told even if the next scan has come, beside its own face.
function keep(face, file, result) {
  const element = answer(face, result);
  result.prepend(make("span.hint", `The earlier scan, ${file}:`));
  result.append(button("quiet", "Dismiss", null, () => element.remove()));
  byId("earlier").append(element);
}

async function identify(fields, _, isLatest) {
  const { person, candidates, threshold, frames } = await call("identify", fields);
  const rows = candidates.map(({ person, score }) => [nameOf(person), score.toFixed(2), standing(score, threshold)]);
  if (isLatest()) named = person;
  const best = rows.length ? ` The closest: ${evidence(candidates[0].score, threshold).toLowerCase()}` : "";
  return [
    person === null
      ? verdict("bad", "Unknown", `This face matches nobody who is enrolled.${best}`)
      : verdict("good", nameOf(person), evidence(candidates[0].score, threshold)),
    ...(rows.length ? [table("numbers.candidates", ["Most alike", "Score", "For a match"], rows)] : []),
    ...ofFrames(frames),
  ];
}

const verify = (typed) => async (fields, _, isLatest) => {
  const person = await meant(typed);
  const { match, score, threshold, frames } = await call("verify", { person, ...fields }).catch((error) => {
    if (error.reason === "unknown_person") error.message += " If this is someone new, press Enrol.";
    throw error;
  });
  if (isLatest()) named = person;
  const title = make("span", match ? "This is " : "This is not ", nameOf(person));
  return [verdict(match ? "good" : "bad", title, evidence(score, threshold)), ...ofFrames(frames)];
};

function enrol(typed) {
  const job = async (fields, face, isLatest) => {
    const person = await meant(typed);
    try {
      const { scans, created, frames } = await stored({ person, ...fields }, face, isLatest);
      const title = make("span", created ? "Enrolled " : scans ? "Added to " : "Already enrolled: ", nameOf(person));
      const detail = scans ? `${counted(scans, "scan")} stored.` : "This scan was stored before.";
      return [verdict("plain", title, detail), ...ofFrames(frames)];
    } catch (error) {
      if (isLatest()) byId("enroll").ariaDisabled = null;
      return [verdict("warning", make("span", "Not enrolled: ", nameOf(person)), error.message)];
    }
  };
  return Object.assign(job, { isChange: true });
}

async function stored(fields, face, isLatest) {
  try {
    return await call("enroll", fields);
  } catch (error) {
    if (error.reason !== "conflict") throw error;
    error.message = `${error.message.slice(0, error.message.lastIndexOf(";"))}. Check the name.`;
    // The question is put only while its face is the one on the page, and only to someone who may insist.
    if (!isLatest() || !session.isAdmin || byId("question").open) throw error;
    const title = ["Enrol as ", nameOf(fields.person), " anyway?"];
    if (!(await confirmed(title, [answer(face, make("p", error.message))], "Enrol anyway"))) throw error;
    return call("enroll", { ...fields, force: true });
  }
}

people.onChange = () => {
  byId("earlier").replaceChildren(...[...byId("earlier").children].filter((each) => each.querySelector(".warning")));
  reset();
};
// Someone at another desk may have deleted or renamed the person.
people.onRefresh = async () => {
  const person = named;
  const isGone = (error) => error.reason === "unknown_person";
  if (person !== null && (await call("scans", { person }).then(() => false, isGone)) && named === person) reset();
};
byId("identify").onclick = () => decide("Not identified", identify);
byId("person").oninput = reset;
byId("person").onkeydown = (event) => {
  if (event.key !== "Enter" || event.target.value.trim()) return;
  event.preventDefault();
  byId("identify").click();
};
byId("claim").onsubmit = (event) => {
  event.preventDefault();
  const person = byId("person").value;
  if (event.submitter.id === "verify") return decide("Not verified", verify(person));
  // Once for each scan and name, however often it is pressed. A disabled button would lose the focus.
  if (event.submitter.ariaDisabled) return;
  event.submitter.ariaDisabled = "true";
  decide("Not enrolled", enrol(person));
};

reset();
