// Reading the capability document. The first of each list of choices is the default.

const EXTENSIONS = {
  mp4: ["mp4", "m4v"],
  ts: ["ts", "mts", "m2ts"],
  ps: ["mpg", "mpeg", "vob"],
  ogg: ["ogv", "ogg"],
  jpeg: ["jpg", "jpeg"],
};
const PLAIN_FORMATS = ["mov", "3gp", "mkv", "webm", "avi", "flv", "wmv", "png"];
const STILLS = ["jpeg", "png"];

export const extensionsOf = (format) => EXTENSIONS[format] ?? [format];

/** A guess, which stands until the server has seen the bytes. */
export function formatByName(name) {
  const extension = name.split(".").pop().toLowerCase();
  const formats = [...Object.keys(EXTENSIONS), ...PLAIN_FORMATS];
  return formats.find((format) => extensionsOf(format).includes(extension)) ?? null;
}

export const isStill = (format) => STILLS.includes(format);
export const takesStills = (inputs) => inputs.containers.every(isStill);

/** Null for an operation that onetake does not check, and undefined for one that is not offered. */
export function offerIn(capabilities, workflow, operation) {
  const operations = capabilities.workflows[workflow]?.operations;
  return operations && (Object.keys(operations).length ? operations[operation] : null);
}

/** The values that an option may have, or undefined if it is typed. */
export function choicesFor(offer, option) {
  const lengths = offer.duration?.choices;
  return {
    aspect_ratio: offer.aspect_ratios,
    fit: offer.fits,
    audio: offer.audio,
    quality: offer.quality_profiles.map((profile) => profile.name),
    duration_seconds: lengths?.length ? lengths.map(String) : undefined,
  }[option];
}

export function defaultFor(offer, option) {
  if (option === "duration_seconds") return String(offer.duration.default_seconds);
  return choicesFor(offer, option)?.[0] ?? "";
}

/** A workflow in which this account can normalize a file of this format. */
export function normalizerFor(capabilities, format, preferred) {
  const takes = (name) =>
    offerIn(capabilities, name, "normalize")?.inputs.containers.includes(format);
  return [preferred, ...Object.keys(capabilities.workflows)].find(takes);
}
