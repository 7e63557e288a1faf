// Calls to the service, and the place on the page where each one's outcome goes.

import { make, verdict } from "./elements.js";

export const session = {
  get token() {
    return sessionStorage.getItem("token") ?? "";
  },
  set token(value) {
    sessionStorage.setItem("token", value);
  },
  isAdmin: false,
  onRefused() {},
};

// What an operator can do about failures whose own messages are written for programmers.
const ADVICE = {
  too_large: "These files are too large to send. Drop fewer frames, or a scan that is cropped to the head.",
  busy: "The service is busy. Try again in a moment.",
  gallery: "The stored people can't be read just now. Tell the administrator.",
  internal: "Something went wrong in the service. Tell the administrator.",
};
const SETTINGS = { camera: "Camera", unit: "Unit", mirrored: "Mirror images" };

function forOperators({ error, reason }) {
  const [, message, fields = ""] = error.match(/^(.*?)(?: \(see the field (.*)\))?$/s);
  const settings = Object.keys(SETTINGS).filter((name) => fields.includes(`"${name}"`));
  const where = settings.map((name) => ` See “${SETTINGS[name]}” under “Reading the files”.`).join("");
  const startsWithFile = /^[^:]*\.\w+( and \d+ more)?:/.test(message);
  return ADVICE[reason] ?? `${startsWithFile ? message : message[0].toUpperCase() + message.slice(1)}.${where}`;
}

export const failureOf = (problem) => Object.assign(new Error(forOperators(problem)), { reason: problem.reason });

// Throws an Error with a message for the operator, and the service's `reason`.
export async function call(route, fields) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(session.token));
  const request = { headers: { Authorization: `Bearer ${bytes}` } };
  if (fields) Object.assign(request, { method: "POST", body: bodyOf(fields) });
  let response, reply;
  try {
    response = await fetch(`v1/${route}`, request);
    reply = await response.json();
  } catch {
    if (response?.status === 413) throw new Error(ADVICE.too_large);
    throw new Error("The service did not answer. Check that it is running, and try again.");
  }
  if (response.status === 401) session.onRefused();
  if (!response.ok) throw failureOf(reply);
  return reply;
}

function bodyOf(fields) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value !== "") body.append(name, value);
  }
  return body;
}

// Shows the latest job's outcome alone, so that a slow answer about one scan never stands beside another.
export class Outcome {
  #turn = 0;

  constructor(element) {
    this.element = element;
  }

  show(...children) {
    this.#turn += 1;
    this.element.replaceChildren(...children);
  }

  // `job` resolves to the elements to show. It is given a test of whether it is still the latest.
  async of(failureTitle, job) {
    this.show(make("p.hint.working", "Working…"));
    const turn = this.#turn;
    const isLatest = () => turn === this.#turn;
    const children = await job(isLatest).catch((error) => [verdict("warning", failureTitle, error.message)]);
    if (isLatest()) this.element.replaceChildren(...children);
  }
}
