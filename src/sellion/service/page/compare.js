// Two scans: whether they are one person, and where they differ.

import { evidence, mm, ofFrames, percent, tiles } from "./answers.js";
import { call, Outcome } from "./api.js";
import { byId, make, picture, verdict } from "./elements.js";
import { Slot } from "./slot.js";

const difference = new Outcome(byId("difference"));
const [a, b] = ["scan-a", "scan-b"].map((id) => new Slot(byId(id), compare));

function compare() {
  if (!a.face || !b.face) return difference.show(make("p.hint", "Drop in two scans to compare them."));
  difference.of("Not compared", async () => {
    const [{ scan: first, ...reading }, { scan: second, camera, folder }] = [a.fields, b.fields];
    const sides = { a: first, b: second, camera_b: camera, folder: reading.folder || folder };
    const result = await call("compare", { ...reading, ...sides, picture: true });
    const title = result.match ? "Same person" : "No match";
    return [
      mapOf(result.difference),
      verdict(result.match ? "good" : "bad", title, evidence(result.score, result.threshold)),
      ...figuresOf(result.difference),
      ...ofFrames(result.frames, result.frames_b),
    ];
  });
}

function mapOf({ picture: source, limit_mm: limit }) {
  const ticks = [`−${limit} mm`, `−${limit / 2}`, "0", `+${limit / 2}`, `+${limit} mm`];
  const spread = (kind, texts) => make(`div.spread.${kind}`, ...texts.map((text) => make("span", text)));
  return make(
    "figure",
    picture(source, "Face A, coloured by its distance from face B"),
    make(
      "figcaption.legend",
      make("div.ramp"),
      spread("ticks", ticks),
      spread("hint", ["B lies behind A", "B stands out"]),
      make("div.hint.unseen", "Not seen in both scans"),
    ),
  );
}

function figuresOf({ median_mm, p95_mm, compared }) {
  if (median_mm === null) return [];
  return [tiles(["Half within", mm(median_mm)], ["95% within", mm(p95_mm)], ["Seen in both", percent(compared)])];
}

compare();
