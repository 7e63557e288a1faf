// Decisions in words.

import { counted, make, picture } from "./elements.js";

// An answer always stands beside the face that it is about.
export const answer = (face, verdict) => make("div.answer", picture(face, "The face that this is about"), verdict);

export const standing = (score, threshold) => (score >= threshold ? "Enough" : "Too low");

export function evidence(score, threshold) {
  const relation = score >= threshold ? "reaches" : "is below";
  return `Score ${score.toFixed(2)}, which ${relation} the ${threshold.toFixed(2)} that a match needs.`;
}

const LEFT_OUT = {
  no_face: "with no face",
  someone_else: "of someone else",
  several_faces: "with several faces",
  unlike: "unlike the rest",
  surplus: "not needed",
};

export function ofFrames(...bursts) {
  return bursts.filter(Boolean).map(({ used, unused }) => {
    const reasons = Object.entries(unused).map(([why, count]) => `${count} ${LEFT_OUT[why] ?? why.replace("_", " ")}`);
    return make("p.hint", `${counted(used, "frame")} used.${reasons.length ? ` Left out: ${reasons.join(", ")}.` : ""}`);
  });
}

export const tiles = (...pairs) =>
  make("dl.tiles", ...pairs.map(([label, value]) => make("div", make("dt", label), make("dd", value))));

export const mm = (value) => `${value.toFixed(2)} mm`;

export const percent = (share) => `${Math.round(100 * share)}%`;
