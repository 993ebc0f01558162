// Server-sent events, read with fetch because EventSource cannot send a token in a header.

import { ApiError, request } from "../api.js";

// The server sends a comment every 15 s, so a longer silence is a dead connection.
const SILENCE_SECONDS = 45;

/** Yields each event's data, until the server closes the stream. Throws if it breaks. */
export async function* events(path, lastId, signal, onopen) {
  const closing = new AbortController();
  const watch = () => setTimeout(() => closing.abort(new ApiError(0)), SILENCE_SECONDS * 1000);
  let silence = watch();
  try {
    const { body } = await request(path, {
      headers: { "Last-Event-ID": lastId },
      seconds: Infinity,
      signal: AbortSignal.any([signal, closing.signal]),
    });
    onopen();
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    while (reader) {
      const { value, done } = await reader.read().catch(broken);
      if (done) return;
      clearTimeout(silence);
      silence = watch();
      const blocks = (unread + value.replaceAll("\r", "")).split("\n\n");
      unread = blocks.pop();
      yield* blocks
        .map(dataOf)
        .filter(Boolean)
        .map((data) => JSON.parse(data));
    }
  } finally {
    clearTimeout(silence);
    closing.abort();
  }
}

function broken() {
  throw new ApiError(0);
}

const dataOf = (block) =>
  block
    .split("\n")
    .filter((line) => line.startsWith("data:"))
    .map((line) => line.slice("data:".length))
    .join("\n");
