// The page: unlocking it, and its tabs.

import { call, Outcome, session } from "./api.js";
import "./compare.js";
import { byId, verdict } from "./elements.js";
import { loadPeople } from "./people.js";
import "./recognise.js";

const unlocking = new Outcome(byId("unlock-outcome"));
const REFUSALS = {
  unauthorized: "That is not this service's token, nor one of its keys. Copy it again.",
  forbidden: "That key is for a door or for metrics. This page needs a desk or admin key.",
};

function showTab() {
  const current = location.hash === "#compare" && session.isAdmin ? "#compare" : "#recognise";
  for (const link of byId("tabs").children) {
    link.ariaCurrent = link.hash === current ? "page" : null;
    byId(link.hash.slice(1)).hidden = link.hash !== current;
  }
}

function setLocked(locked) {
  byId("unlock").hidden = !locked;
  for (const id of ["desk", "lock"]) byId(id).hidden = locked;
  byId("tabs").hidden = locked || !session.isAdmin;
  showTab();
  if (locked) byId("token").focus();
}

// A token that was `typed` just now may be a mistake. One that the page had kept has been changed or removed.
function unlock(token, typed) {
  session.token = token;
  unlocking.of("Still locked", async () => {
    try {
      session.isAdmin = (await call("key")).role === "admin";
      await loadPeople();
    } catch (error) {
      if (error.reason in REFUSALS) session.token = "";
      setLocked(true);
      if (error.reason === "unauthorized" && !typed) return [changedToken()];
      throw new Error(REFUSALS[error.reason] ?? error.message);
    }
    byId("token").value = "";
    setLocked(false);
    return [];
  });
}

const changedToken = () =>
  verdict(
    "warning",
    "Your token no longer works",
    "The key was removed, or the service was restarted with a new token. Paste the current one.",
  );

// Reloading drops the faces and names on the page. It then finds its token refused, and says so.
session.onRefused = () => byId("desk").hidden || location.reload();
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  unlock(byId("token").value.trim(), true);
};
byId("lock").onclick = () => {
  session.token = "";
  location.reload();
};
byId("tabs").onclick = (event) => {
  event.preventDefault(); // following the link would scroll the bar out of sight
  history.replaceState(null, "", event.target.hash);
  showTab();
};
window.onhashchange = showTab;

if (session.token) unlock(session.token, false);
else setLocked(true);
