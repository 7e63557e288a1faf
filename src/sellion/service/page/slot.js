// A place to drop a scan, which shows the face found in it; and the options with which files are read.

import { call, Outcome } from "./api.js";
import { byId, counted, make, picture, table, verdict } from "./elements.js";

const slots = [];
let cameraFile = null;

const isCalibration = (file) => /(\.json|\.xml|\.ya?ml|^metadata|_metadata\.csv)$/i.test(file.name);

export class Slot {
  files = [];
  usable = false;
  #ownCamera = null; // one that was dropped with the scan

  constructor(section, onChange) {
    section.append(byId("slot").content.cloneNode(true));
    this.part = (name) => section.querySelector(name);
    this.notice = new Outcome(this.part(".notice"));
    this.onChange = onChange;
    const input = this.part("input");
    input.onchange = () => {
      this.#take([...input.files]);
      input.value = "";
    };
    section.ondragover = () => section.classList.add("over");
    section.ondragleave = () => section.classList.remove("over");
    section.ondrop = (event) => {
      section.classList.remove("over");
      this.#take([...event.dataTransfer.files]);
    };
    this.#clear();
    slots.push(this);
  }

  get reading() {
    const camera = this.#ownCamera ?? cameraFile ?? byId("camera").value.trim();
    return { camera, unit: byId("unit").value.trim(), mirrored: byId("mirrored").checked };
  }

  forgetCamera() {
    this.#ownCamera = null;
  }

  inspect() {
    if (!this.files.length) return;
    this.#clear();
    this.onChange();
    const more = this.files.length > 1 ? ` and ${counted(this.files.length - 1, "more frame")}` : "";
    this.part(".file").textContent = this.files[0].name + more;
    this.notice.of("This scan can't be used", async (isLatest) => {
      const face = await faceIn(this.files, this.reading);
      if (!isLatest()) return [];
      this.part(".view").replaceChildren(picture(face.picture, "The face found, with its landmarks"));
      this.part(".facts").replaceChildren(...factsOf(face));
      this.usable = !face.problem;
      this.onChange();
      return face.problem ? [verdict("warning", "This face can't be recognised", face.problem.error)] : [];
    });
  }

  #take(files) {
    const camera = files.find(isCalibration) ?? null;
    const scans = files.filter((file) => !isCalibration(file));
    if (camera) useCameraFile(camera);
    if (scans.length) this.files = scans;
    if (files.length) this.#ownCamera = camera ?? cameraFile;
    for (const slot of slots) if (slot === this || (camera && !slot.#ownCamera)) slot.inspect();
  }

  #clear() {
    this.usable = false;
    this.part(".view").replaceChildren(
      make("strong", "Drop a scan here"),
      make("span", "or click to choose"),
      make("small", "A mesh, a point cloud, a recording, or a depth image with its calibration. Several files are one burst."),
    );
    this.part(".facts").replaceChildren();
  }
}

// Depth frames are fused into one face. Of several meshes or clouds, the first usable one is shown.
async function faceIn(files, reading) {
  let face, failure;
  for (const scan of files.length > 1 ? [files, ...files] : files) {
    try {
      face = await call("inspect", { scan, ...reading, picture: true });
      if (!face.problem || face.frames) break;
    } catch (error) {
      if (scan === files && error.reason !== "unreadable") throw error;
      if (scan !== files) failure ??= error;
    }
  }
  if (!face) throw failure;
  return face;
}

function factsOf({ unit, quality, pose, landmarks }) {
  const tile = (label, value) => make("div", make("dt", label), make("dd", value));
  const tiles = (...pairs) => make("dl.tiles", ...pairs.map((pair) => tile(...pair)));
  const mm = (value) => `${value.toFixed(2)} mm`;
  const degrees = (value) => `${Math.round(value) || 0}°`;
  const span = Math.hypot(...landmarks.exocanthion_left.map((x, axis) => x - landmarks.exocanthion_right[axis]));
  const decimals = Math.max(0, Math.round(3 - Math.log10(span))); // about a tenth of a mm in any unit
  const rows = Object.entries(landmarks).map(([name, point]) => [
    name.replace("_", ", "),
    ...point.map((x) => x.toFixed(decimals)),
  ]);
  return [
    tiles(
      ["Coverage", `${Math.round(100 * quality.coverage)}%`],
      ["Noise", mm(quality.noise_mm)],
      ["Spacing", mm(quality.spacing_mm)],
      ["Fit", mm(quality.fit_mm)],
      ["Yaw", degrees(pose.yaw)],
      ["Pitch", degrees(pose.pitch)],
      ["Roll", degrees(pose.roll)],
      ["Unit", typeof unit === "number" ? `${+(1000 * unit).toPrecision(4)} mm` : unit],
    ),
    table("numbers.landmarks", ["Landmark", "x", "y", "z"], rows),
  ];
}

function useCameraFile(file) {
  cameraFile = file;
  byId("camera").value = file.name;
}

byId("choose-camera").onclick = () => byId("camera-file").click();
byId("camera").oninput = () => {
  cameraFile = null;
};
byId("reading").onsubmit = (event) => event.preventDefault();
byId("reading").onchange = ({ target }) => {
  if (target.files?.length) {
    useCameraFile(target.files[0]);
    target.value = "";
  }
  for (const slot of slots) {
    if (target.id.startsWith("camera")) slot.forgetCamera();
    slot.inspect();
  }
};
// A file dropped beside a slot would otherwise replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
