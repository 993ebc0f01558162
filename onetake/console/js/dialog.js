import { h, render } from "./dom.js";

/** Asks before something that cannot be undone. Resolves to whether the user agreed. */
export function confirmed(title, detail, verb) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "dialog-title");
  render(dialog, [
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", { id: "dialog-title" }, title),
      h("p.muted", detail),
      h(
        "div.actions",
        h("button.button", { autofocus: true }, "Go back"),
        h("button.button.primary", { value: "yes" }, verb),
      ),
    ),
  ]);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
