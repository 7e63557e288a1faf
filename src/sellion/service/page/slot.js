// A place to drop a scan, which shows the face found in it; and the options with which files are read.

import { mm, ofFrames, percent, tiles } from "./answers.js";
import { call, failureOf, Outcome } from "./api.js";
import { byId, counted, make, picture, table, verdict } from "./elements.js";
import { filesIn, isCalibration, sorted } from "./files.js";

const slots = [];
const cameraOutcome = new Outcome(byId("camera-outcome"));
let sharedCamera = ""; // a file or four numbers, which the service has taken for a calibration

export class Slot {
  face = null; // the picture of the face that a decision would be about, once there is a usable one
  #files = [];
  #ownCamera = null; // one that was dropped with the scan
  #drops = Promise.resolve(); // which are dealt with in order

  constructor(section, onChange) {
    section.append(byId("slot").content.cloneNode(true));
    this.part = (name) => section.querySelector(name);
    this.notice = new Outcome(this.part(".notice"));
    this.refusal = new Outcome(this.part(".refusal"));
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
      this.#take(filesIn(event.dataTransfer));
    };
    this.#clear();
    slots.push(this);
  }

  get fields() {
    const reading = { unit: byId("unit").value.trim(), mirrored: byId("mirrored").checked };
    return { scan: this.#files, folder: this.#files.length > 1, camera: this.#ownCamera ?? sharedCamera, ...reading };
  }

  forgetCamera() {
    this.#ownCamera = null;
  }

  inspect() {
    if (!this.#files.length) return;
    this.#clear();
    this.onChange();
    const count = this.#files.length;
    this.part(".file").textContent = count > 1 ? counted(count, "file") : this.#files[0].name;
    this.notice.of("This scan can't be used", async (isLatest) => {
      const face = await call("inspect", { ...this.fields, picture: true });
      if (!isLatest()) return [];
      this.part(".view").replaceChildren(picture(face.picture, "The face found, with its landmarks"));
      this.part(".facts").replaceChildren(...factsOf(face));
      this.face = face.problem ? null : face.picture;
      this.onChange();
      if (!face.problem) return ofFrames(face.frames);
      return [verdict("warning", "This face can't be recognised", failureOf(face.problem).message)];
    });
  }

  // The last scan's answer comes down at once, whatever these files turn out to be.
  #take(files) {
    this.face = null;
    this.notice.show();
    this.onChange();
    const refused = (error) => {
      this.inspect();
      this.refusal.show(verdict("warning", "These files were not taken", error.message));
    };
    this.refusal.show();
    this.#drops = this.#drops.then(async () => this.#use(await sorted(await files))).catch(refused);
  }

  #use({ scans, camera, table }) {
    if (!scans.length && !camera) throw new Error("There is neither a scan nor a calibration here. Nothing was changed.");
    if (camera) useCamera(camera);
    if (scans.length) this.#files = scans;
    this.#ownCamera = table || (sharedCamera instanceof File ? sharedCamera : null);
    for (const slot of slots) if (slot === this || (camera && !slot.#ownCamera)) slot.inspect();
  }

  #clear() {
    this.face = null;
    this.part(".view").replaceChildren(
      make("strong", "Drop a scan here"),
      make("span", "or click to choose"),
      make("small", "A mesh, a point cloud, a recording, or depth images with their calibration. A folder is one burst."),
    );
    this.part(".facts").replaceChildren();
  }
}

function factsOf({ unit, quality, pose, landmarks }) {
  const degrees = (value) => `${Math.round(value) || 0}°`;
  const span = Math.hypot(...landmarks.exocanthion_left.map((x, axis) => x - landmarks.exocanthion_right[axis]));
  const decimals = Math.max(0, Math.round(3 - Math.log10(span))); // about a tenth of a mm in any unit
  const rows = Object.entries(landmarks).map(([name, point]) => [
    name.replace("_", ", "),
    ...point.map((x) => x.toFixed(decimals)),
  ]);
  return [
    tiles(
      ["Coverage", percent(quality.coverage)],
      ["Noise", mm(quality.noise_mm)],
      ["Spacing", mm(quality.spacing_mm)],
      ["Fit", mm(quality.fit_mm)],
      ["Yaw", degrees(pose.yaw)],
      ["Pitch", degrees(pose.pitch)],
      ["Roll", degrees(pose.roll)],
      ["Unit", typeof unit === "number" ? `${+(1000 * unit).toPrecision(4)} mm` : unit],
    ),
    make("details", make("summary", "Landmarks"), table("numbers.landmarks", ["Landmark", "x", "y", "z"], rows)),
  ];
}

function useCamera(camera) {
  sharedCamera = camera;
  byId("camera").value = camera.name ?? camera;
  cameraOutcome.show();
}

async function chooseCamera(camera) {
  if (camera && !(await isCalibration(camera))) {
    useCamera(sharedCamera);
    const what = camera.name ? `${camera.name} is no camera's calibration.` : "Type four numbers: fx, fy, cx and cy.";
    throw new Error(`${what}${sharedCamera ? " The earlier calibration stays in use." : ""}`);
  }
  useCamera(camera);
  for (const slot of slots) {
    slot.forgetCamera();
    slot.inspect();
  }
}

byId("choose-camera").onclick = () => byId("camera-file").click();
byId("reading").onsubmit = (event) => event.preventDefault();
byId("reading").onchange = ({ target }) => {
  if (!target.id.startsWith("camera")) return slots.forEach((slot) => slot.inspect());
  const camera = target.files ? target.files[0] : target.value.trim();
  if (target.files) target.value = "";
  if (camera === undefined) return;
  chooseCamera(camera).catch((error) => cameraOutcome.show(verdict("warning", "Camera not changed", error.message)));
};
// A file dropped beside a slot would otherwise replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
