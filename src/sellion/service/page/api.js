// Calls to the service, and the place on the page where each one's outcome goes.

import { make, verdict } from "./elements.js";

export const session = {
  get token() {
    return sessionStorage.getItem("token") ?? "";
  },
  set token(value) {
    sessionStorage.setItem("token", value);
  },
  onRefused() {},
};

// Throws an Error with the service's own message and `reason`.
export async function call(route, fields) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(session.token));
  const request = { headers: { Authorization: `Bearer ${bytes}` } };
  if (fields) Object.assign(request, { method: "POST", body: bodyOf(fields) });
  let response, reply;
  try {
    response = await fetch(`v1/${route}`, request);
    reply = await response.json();
  } catch {
    throw new Error("the service did not answer; check that it is running, and try again");
  }
  if (response.status === 401) session.onRefused();
  if (!response.ok) throw Object.assign(new Error(reply.error), { reason: reply.reason });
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
