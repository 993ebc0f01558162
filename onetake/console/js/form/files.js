// Adding files to a draft, and learning what this browser can tell of them.

import { newKey } from "./draft.js";
import { formatByName } from "./offers.js";
import { giveUp } from "./tus.js";

const isSame = (one, other) =>
  ["name", "size", "lastModified"].every((fact) => one[fact] === other[fact]);

/** A file that the draft lists already, as after a reload, keeps its place. */
export function addFiles(draft, chosen, several) {
  const added = chosen.map((file) => {
    const { name, size, lastModified } = file;
    const known = draft.inputs.files.find((each) => isSame(each, file));
    const entry = known ?? { id: newKey(), name, size, lastModified, format: formatByName(name) };
    draft.blobs.set(entry.id, { file, url: URL.createObjectURL(file) });
    measure(draft, entry);
    return entry;
  });
  if (!several)
    draft.inputs.files.forEach((file) => added.includes(file) || removeFile(draft, file));
  draft.edit({ files: [...new Set([...draft.inputs.files, ...added])] });
}

export function removeFile(draft, file) {
  giveUp(file, draft.inputs.account);
  URL.revokeObjectURL(draft.blobs.get(file.id)?.url);
  draft.blobs.delete(file.id);
  draft.edit({ files: draft.inputs.files.filter((each) => each !== file) });
}

function measure(draft, entry) {
  const { file, url } = draft.blobs.get(entry.id);
  const media = document.createElement(file.type.startsWith("image/") ? "img" : "video");
  media.onload = media.onloadedmetadata = () => {
    entry.width = media.videoWidth ?? media.naturalWidth;
    entry.height = media.videoHeight ?? media.naturalHeight;
    if (Number.isFinite(media.duration)) entry.seconds = media.duration;
    draft.save();
  };
  Object.assign(media, { preload: "metadata", src: url });
}
