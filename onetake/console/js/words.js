// What the console calls the things that the API names.

const NAMES = new Map([
  ["image_to_video", "Video from stills"],
  ["text_to_video", "Video from text"],
  ["at_seconds", "Frame at"],
  ["start_seconds", "Start at"],
  ["duration_seconds", "Duration"],
  ["fit", "Framing"],
  ["crop", "Crop to fill"],
  ["pad", "Pad to fit"],
  ["drop", "Remove"],
]);

export const OPERATION_SUMMARIES = new Map([
  ["thumbnails", "Sharp stills from a video"],
  ["social_cut", "A short clip, reframed"],
  ["image_to_video", "Photos, with gentle motion"],
  ["normalize", "A copy that plays anywhere"],
  ["text_to_video", "Generated from a prompt"],
]);

export function nameOf(word) {
  const spaced = word.replaceAll("_", " ");
  return NAMES.get(word) ?? spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

export const jobTitle = (job) => job.asset ?? nameOf(job.operation ?? job.workflow);

const LOOKS = {
  queued: { tone: "quiet", icon: "clock" },
  running: { tone: "busy", icon: "turning" },
  validating: { tone: "busy", icon: "turning" },
  succeeded: { tone: "good", icon: "good" },
  failed: { tone: "bad", icon: "bad" },
  cancelled: { tone: "quiet", icon: "stop" },
};

export const STATES = Object.keys(LOOKS);
export const OPEN_STATES = ["queued", "running", "validating"];

/** A job that ran out of time did not fail, and nobody asked to cancel it. */
export function lookOf({ state, code }) {
  if (code === "client_deadline") return { tone: "warn", icon: "clock", label: "Out of time" };
  return { ...LOOKS[state], label: nameOf(state) };
}

export const CANCEL_SENTENCES = {
  requested: "We have asked for the work to stop, and have no answer yet.",
  confirmed: "The work has stopped.",
  too_late: "The work had already finished. Its result was not published.",
  unsupported: "This provider cannot stop work, so it may still be running.",
  abandoned: "Nobody confirmed that the work stopped, so it may still be running.",
  closed: "An operator has confirmed that the work stopped.",
};

export const cancelUnconfirmed = (job) =>
  ["requested", "unsupported", "abandoned"].includes(job.cancellation?.state);
