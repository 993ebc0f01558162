// What a quality profile will probably cost the user.

import { bytes, duration, joined, secondsBetween } from "../units.js";
import { readSeconds } from "./request.js";

export const ASSUMED_MEGABITS = 5;
const FEWEST_JOBS = 3;

/** The length of the result, or undefined while we cannot know it. */
function lengthOf({ options, files }) {
  const left = files[0]?.seconds - (readSeconds(options.start_seconds ?? "") || 0);
  const known = [readSeconds(options.duration_seconds ?? ""), left].filter((each) => each > 0);
  return known.length ? Math.min(...known) : undefined;
}

/** The median of how long such jobs took, for each second of video that they made. */
function paceOf(profile, { operation }, recentJobs) {
  const paces = recentJobs
    .filter((job) => job.operation === operation && job.options.quality === profile.name)
    .filter((job) => job.outputs[0]?.duration_seconds)
    .map(
      (job) =>
        secondsBetween(job.uploaded_at, job.history.at(-1).at) / job.outputs[0].duration_seconds,
    )
    .sort((one, other) => one - other);
  return paces.length >= FEWEST_JOBS ? paces[Math.floor(paces.length / 2)] : undefined;
}

export function estimate(profile, inputs, recentJobs) {
  const length = lengthOf(inputs);
  const seconds = length ?? 60;
  const kilobits =
    (profile.video_kbps + (inputs.options.audio === "drop" ? 0 : profile.audio_kbps)) * seconds;
  const pace = paceOf(profile, inputs, recentJobs);
  const about = (time) => duration(Math.max(Math.round(time), 1));
  const figures = joined(
    `up to ${bytes(kilobits * 125)}`,
    pace && `${about(pace * seconds)} to make`,
    `${about(kilobits / 1000 / ASSUMED_MEGABITS)} to download`,
  );
  return `Estimate${length ? "" : " per minute"}: ${figures}`;
}
