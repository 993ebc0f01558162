// The fields that the chosen operation's options call for.

import { h } from "../dom.js";
import { button } from "../widgets.js";
import { nameOf } from "../words.js";
import { notes, radios, titled, typed } from "./controls.js";
import { ASSUMED_MEGABITS, estimate } from "./estimates.js";
import { choicesFor } from "./offers.js";
import { isSeconds } from "./request.js";

const HINTS = {
  at_seconds: "Seconds or m:ss. Leave it empty and we pick a good frame.",
  start_seconds: "Seconds or m:ss. Empty is the beginning.",
  quality: `Estimates, not promises. Download times assume ${ASSUMED_MEGABITS} Mbit/s.`,
};

export function optionFields(draft, marks, recentJobs) {
  const { offer, options, json } = draft.inputs;
  if (!offer) {
    const hint = "A JSON object, passed on as it is.";
    const field = { id: "options", label: "Options", hint, fault: marks.options };
    return typed(field, json, (text) => draft.edit({ json: text }), { tag: "textarea" });
  }
  const withdrawn = Object.keys(options).filter((name) => options[name].trim());
  const names = [...new Set([...offer.options, ...withdrawn])];
  return h(
    "div.option-grid",
    names.map((name) => optionField(draft, name, marks[`options.${name}`], recentJobs)),
  );
}

function optionField(draft, name, fault, recentJobs) {
  const { offer, options } = draft.inputs;
  const field = { id: name, label: nameOf(name), hint: HINTS[name], fault };
  const set = (value) => draft.editOption(name, value);
  if (!offer.options.includes(name))
    return withdrawnField(field, options[name], () => set(undefined));
  const choices = choicesFor(offer, name);
  if (name === "quality") {
    const describe = (value) => {
      const profile = offer.quality_profiles.find((each) => each.name === value);
      if (!profile) return titled(nameOf(value));
      const title = `${nameOf(value)} · ${profile.short_side}p`;
      return titled(title, estimate(profile, draft.inputs, recentJobs));
    };
    return radios(field, choices, options[name], set, describe, "rows");
  }
  if (choices) return radios(field, choices, options[name], set, choiceLabel(name), "segments");
  if (!isSeconds(name)) return typed(field, options[name], set, { tag: "textarea" });
  if (name === "duration_seconds") {
    field.hint = `${offer.duration.min_seconds} to ${offer.duration.max_seconds} seconds.`;
  }
  return typed(field, options[name], set, { inputmode: "decimal" });
}

const choiceLabel = (option) => (value) => [
  option === "aspect_ratio" && h("i.shape", { style: `aspect-ratio: ${value.replace(":", "/")}` }),
  h("strong", isSeconds(option) ? `${value} s` : nameOf(value)),
];

const withdrawnField = (field, value, drop) =>
  h(
    "fieldset.field",
    { key: `withdrawn ${field.id}`, id: field.id, "data-invalid": true },
    h("legend", field.label),
    h("div.actions", h("s", nameOf(value)), button("Go on without it", drop)),
    notes({ ...field, hint: null }),
  );
