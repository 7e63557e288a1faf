// What was dropped: the files in any folders, parted into those that may be scans and a calibration.

import { call } from "./api.js";

const MOST_FILES = 1000; // in one request
const MAY_BE_CALIBRATION = /(\.json|\.xml|\.ya?ml|(^|\/)metadata|_metadata\.csv)$/i;
// Only to spare the upload. The service passes over whatever else is no scan.
const NEVER_A_SCAN = /(\.(jpe?g|mtl|bmp|tga|mp4|mov|pdf|zip|ini|db)$|(^|\/)\.)/i;

// Each file is named by its path from the dropped folder, which tells a colour stream from a depth stream.
export async function filesIn(transfer) {
  // The browser empties the transfer as soon as this first waits.
  const items = [...transfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile()).filter(Boolean);
  return (await Promise.all(items.map((item) => (item instanceof File ? item : filesBelow(item))))).flat();
}

async function filesBelow(entry) {
  const answer = (ask) => new Promise(ask);
  if (entry.isFile) return [new File([await answer(entry.file.bind(entry))], entry.fullPath.slice(1))];
  const [reader, files] = [entry.createReader(), []];
  for (let some; files.length <= 10 * MOST_FILES && (some = await answer(reader.readEntries.bind(reader))).length; ) {
    files.push(...(await Promise.all(some.map(filesBelow))).flat());
  }
  return files;
}

export async function sorted(files) {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  files = [...files].sort((x, y) => order(x.name, y.name));
  const others = files.filter((file) => !MAY_BE_CALIBRATION.test(file.name));
  // A lone photo is sent, so that the service can say what to export instead.
  const scans = others.length > 1 ? others.filter((file) => !NEVER_A_SCAN.test(file.name)) : others;
  if (scans.length >= MOST_FILES) throw new Error("That is too many files for one person. Drop a few seconds of frames.");
  const candidates = files.filter((file) => MAY_BE_CALIBRATION.test(file.name));
  // A RealSense .raw file is described by its own table, which serves no other scan.
  const table = scans.some(({ name }) => /\.raw$/i.test(name)) && candidates.find(({ name }) => /\.csv$/i.test(name));
  let camera = null;
  for (const file of candidates.sort((x, y) => /intrinsics/i.test(y.name) - /intrinsics/i.test(x.name)).slice(0, 8)) {
    if (!camera && (await isCalibration(file))) camera = file;
  }
  return { scans, camera, table };
}

export function isCalibration(camera) {
  const refused = (error) => (error.reason === "unreadable" ? false : Promise.reject(error));
  return camera.size > 2 ** 22 ? Promise.resolve(false) : call("calibration", { camera }).then(() => true, refused);
}
